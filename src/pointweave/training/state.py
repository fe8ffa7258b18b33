"""What a run needs to resume, and whether it may."""

from typing import Any

from pydantic import BaseModel, Field

from pointweave.config import Recipe
from pointweave.config.terms import FORMAT_VERSION
from pointweave.errors import PointweaveError
from pointweave.terminal import listing


class Progress(BaseModel):
    """All that is saved beside the learner's tensors."""

    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    files: dict[str, int]  # A checksum of what each gives to training.
    held_out: list[str] = []
    label_ids: dict[str, Any]  # What the labels were taken to mean.
    steps_per_epoch: int
    step: int = 0
    loss: float = 0.0  # Summed over the epoch so far.
    seconds: float = 0.0
    best: tuple[int, float] | None = None  # The points and the validation score that a model must reach to be saved.
    history: list[dict[str, int | float]] = []
    saved_at: float = Field(default=0, exclude=True)  # Only of format 1.
    finished: bool = False


def resumed_recipe(asked: Recipe, saved: Progress) -> Recipe:
    """What is not asked for is as it was. What is asked for must be."""
    recipe = Recipe.of(**saved.recipe).filled(even=False)  # An older run must not inherit what it knew nothing of.
    changes = [
        f"{name} was {getattr(recipe, name)!r} and is now {value!r}"
        for name, value in asked.given().items()
        if value not in (None, getattr(recipe, name))
    ]
    _refuse("the settings have changed", changes)
    return recipe


def check_same_run(saved: Progress, fresh: Progress) -> None:
    before, now = saved.files, fresh.files
    kinds = {
        "added": now.keys() - before.keys(),
        "removed": before.keys() - now.keys(),
        "changed": {name for name in before.keys() & now.keys() if before[name] != now[name]},
    }
    _refuse("the data has changed", [f"{kind} {listing(sorted(names))}" for kind, names in kinds.items() if names])
    if saved.steps_per_epoch != fresh.steps_per_epoch:
        steps = f"an epoch had {saved.steps_per_epoch} steps and would have {fresh.steps_per_epoch}"
        _refuse("the number of processes has changed", [steps])


def _refuse(reason: str, differences: list[str]) -> None:
    if differences:
        raise PointweaveError(
            f"cannot resume, as {reason}: {'; '.join(differences)}. Undo that, or choose another --out"
        )
