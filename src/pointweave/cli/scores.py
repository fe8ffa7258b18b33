"""Scores, for people to read."""

from pathlib import Path

from pointweave.config import ModelCard
from pointweave.config.terms import SCORE_TABLES, SCORE_TITLES, Scores
from pointweave.terminal import counted, show


def summarise(scores: Scores) -> str:
    def figure(name: str) -> str:
        interval = scores.get(f"{name}_interval")
        return f"{SCORE_TITLES[name]} {scores[name]:.3f}" + (
            " ({:.2f} to {:.2f})".format(*interval) if interval else ""
        )

    figures = ", ".join(figure(name) for name in SCORE_TITLES if name in scores)
    scored = counted(scores["points"], "point") if "points" in scores else counted(scores["count"], "cloud")
    return f"{scored}: {figures}"


def describe_scores(scores: Scores) -> None:
    name = next(name for name in SCORE_TABLES if scores.get(name))
    show(f"{SCORE_TABLES[name]}:")
    for subject, score in scores[name].items():
        show(f"  {score:.3f}  {subject}")
    source = f"Split {scores['split']}" if scores["split"] else "Whole folder"
    show(f"{source}, {summarise(scores)}")
    show(f"Calibration error {scores['calibration_error']:.3f}")
    if robustness := scores.get("robustness"):
        show(f"Corrupted copies, {SCORE_TITLES[robustness['metric']]} from mild to severe:")
        for name, levels in robustness["corruptions"].items():
            show(f"  {'  '.join(f'{score:.3f}' for score in levels)}  {name.replace('_', ' ')}")
        show("Mean {mean:.3f} over ModelNet-C and {scan_mean:.3f} over scans, against {clean:.3f}".format(**robustness))


def describe_run(card: ModelCard, folder: Path) -> None:
    if validation := card.scores["validation"]:
        show(f"Validation at epoch {card.scores['epoch']}, {summarise(validation)}")
    show(f"The model and report.html are in {folder}")
