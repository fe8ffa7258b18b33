"""The report on a trained model."""

from pathlib import Path

from pointweave.data.scenes.footprints import SCAN
from pointweave.inspection.findings import Findings, cases, check_spelling, problem
from pointweave.models.checkpoint import read_checkpoint
from pointweave.models.flops import count_parameters


def inspect_model(path: Path) -> Findings:
    checkpoint = read_checkpoint(path)
    card, names = checkpoint.card, checkpoint.card.vocabulary.names
    validation = card.scores.get("validation") or {}
    by_class = validation.get("class_accuracy") or validation.get("part_iou") or validation.get("class_iou") or {}
    problems = cases(
        "never_right",
        "Some classes were never found in the validation clouds. Give them more examples, or train for longer.",
        (name for name, score in by_class.items() if not score),
    )
    if not validation:
        problems.append(problem("not_validated", "No validation clouds chose this model. Score it with eval."))
    return {
        "kind": "model",
        "path": str(path),
        "network": card.network,
        "options": card.options,
        "task": card.task,
        "parameters": count_parameters(checkpoint.network),
        "classes": list(names),
        "labels": list(card.vocabulary.labels),
        "categories": {name: [names[part] for part in parts] for name, parts in card.vocabulary.categories.items()},
        "preprocessing": card.preprocessing.model_dump(mode="json"),
        "recipe": card.recipe,
        "trained_on": len(set(checkpoint.trained_on[:, SCAN]) if card.task == "scene" else checkpoint.trained_on),
        "epoch": card.scores.get("epoch"),
        "validation": validation,
        "test": card.scores.get("test"),
        "terms": card.terms,
        "problems": problems + check_spelling(names),
    }
