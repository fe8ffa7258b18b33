"""What a run needs to resume, and whether it may."""

import zlib
from typing import Any

from pydantic import BaseModel

from pointweave.config import Recipe
from pointweave.data.dataset import Dataset
from pointweave.data.samples import Sample, Store
from pointweave.errors import PointweaveError

_NAMED_FILES = 3


class Progress(BaseModel):
    """All that is saved beside the learner's tensors."""

    recipe: dict[str, Any]
    files: dict[str, int]  # A checksum of what each gives to training.
    steps_per_epoch: int
    step: int = 0
    loss: float = 0.0  # Summed over the epoch so far.
    seconds: float = 0.0
    best: tuple[int, float] | None = None  # The saved model's points and validation score. More points always win.
    history: list[dict[str, int | float]] = []
    finished: bool = False


def checksums(samples: list[Sample], dataset: Dataset, store: Store) -> dict[str, int]:
    def checksum(sample: Sample) -> int:
        pool, labels = store.pool(sample)
        facts = ascii((sample.entry.split, sample.labels, f"{sample.radius:.6g}")).encode()
        return zlib.crc32(facts + pool.numpy().tobytes() + labels.codes.numpy().tobytes())

    return {dataset.relative_name(sample.entry): checksum(sample) for sample in samples}


def resumed_recipe(asked: Recipe, saved: Progress) -> Recipe:
    """What is not asked for is as it was. What is asked for must be."""
    recipe = Recipe.of(**saved.recipe)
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
    _refuse("the data has changed", [f"{kind} {_some(names)}" for kind, names in kinds.items() if names])
    if saved.steps_per_epoch != fresh.steps_per_epoch:
        steps = f"an epoch had {saved.steps_per_epoch} steps and would have {fresh.steps_per_epoch}"
        _refuse("the number of processes has changed", [steps])


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _NAMED_FILES:,} more" if len(names) > _NAMED_FILES else ""
    return ", ".join(sorted(names)[:_NAMED_FILES]) + more


def _refuse(reason: str, differences: list[str]) -> None:
    if differences:
        raise PointweaveError(
            f"cannot resume, as {reason}: {'; '.join(differences)}. Undo that, or choose another --out"
        )
