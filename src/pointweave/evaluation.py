"""Scoring a model on a data folder, by the very path that `predict` takes."""

from collections.abc import Iterator
from pathlib import Path

from torch import Tensor

from pointweave import metrics
from pointweave.checkpoint import Checkpoint
from pointweave.config import Scores
from pointweave.data.bad_files import report_bad_files
from pointweave.data.fingerprints import Register, fingerprint
from pointweave.data.folders import Entry, scan
from pointweave.data.preprocessing import Prepared, prepare
from pointweave.data.samples import point_labels
from pointweave.errors import PointweaveError
from pointweave.io import read
from pointweave.prediction import Job, Predictor
from pointweave.terminal import counted, track


def _entries_to_score(root: Path) -> list[Entry]:
    entries = scan(root)
    splits = {entry.split for entry in entries}
    wanted = next((split for split in ("test", "val") if split in splits), entries[0].split)
    return [entry for entry in entries if entry.split == wanted]


def evaluate(
    checkpoint: Checkpoint,
    predictor: Predictor,
    root: Path,
    *,
    category: str | None,
    label: str | int | None,
    skip_bad: bool,
    progress: bool,
) -> Scores:
    task, settings, entries = predictor.task, predictor.settings, _entries_to_score(root)
    prints = checkpoint.trained_on, checkpoint.validated_on
    trained, validated = (Register(known, sized=settings.radius is not None) for known in prints)
    problems: list[str] = []
    notes: Scores = {"split": entries[0].split, "left_out_as_trained_on": 0, "chose_checkpoint": 0}

    def jobs() -> Iterator[Job[tuple[Prepared, Tensor]]]:
        for entry in track(entries, "Scoring", progress):
            try:
                cloud = read(entry.path, label=label)
                prepared = prepare(cloud, settings, entry.path)
                truth = task.target(entry.group, point_labels(prepared.surface), entry.path)
                chosen = task.choose_category(category, entry.group or root.resolve().name, entry.path)
            except PointweaveError as error:
                problems.append(str(error))
                continue
            found = fingerprint(cloud, settings.up)
            if found in trained:
                notes["left_out_as_trained_on"] += 1
            elif skip_bad or not problems:
                notes["chose_checkpoint"] += found in validated
                yield Job(prepared.pool, prepared.radius, chosen, (prepared, truth), len(cloud.points))

    tallies = []
    for job, probabilities in predictor.run(jobs()):
        prepared, truth = job.subject
        predicted, _ = task.decide(probabilities, prepared, prepared.surface)
        tallies.append(metrics.tally(truth.where(predicted >= 0, -1), predicted, job.category))
    report_bad_files(problems, skip=skip_bad and bool(tallies))
    if not tallies:
        raise PointweaveError(
            f"{root}: nothing to score, as the model was trained on all {counted(len(entries), 'cloud')}"
        )
    return task.score(tallies) | notes | {"skipped": len(problems)}
