"""One training run of a table, and its scores. Tables that need the same run share it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pointweave.config import Recipe
from pointweave.config.terms import Scores
from pointweave.data.cache import hash_of
from pointweave.data.dataset import Dataset
from pointweave.data.splits import hold_out
from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path
from pointweave.model import load
from pointweave.terminal import say
from pointweave.training import train

_TEST_SHARE = 0.2


def with_test_split(dataset: Dataset) -> tuple[Dataset, str]:
    """The data, and which clouds are scored. Without a test split, val or else a fixed fifth stands in for one."""
    splits = {entry.split for entry in dataset.entries}
    if "test" in splits:
        return dataset, "its test split"
    if "val" in splits:
        held = {entry for entry in dataset.entries if entry.split == "val"}
        words = "its val split, unseen in training"
    else:
        held = hold_out({entry: [entry] for entry in dataset.entries}, _TEST_SHARE, seed=0)
        words = "a fifth of it, unseen in training"
    if not held:
        raise PointweaveError(f"{dataset.root}: has no test split, and too few files to spare one")
    entries = [replace(entry, split="test" if entry in held else "train") for entry in dataset.entries]
    return replace(dataset, entries=entries), words


@dataclass(frozen=True)
class Trial:
    dataset: Dataset
    data_digest: str
    recipe: Recipe
    out: Path

    @property
    def folder(self) -> Path:
        words = [self.recipe.model, *(f"{name}-{value}" for name, value in self.recipe.network_options.items())]
        digest = hash_of((self.dataset.root.resolve(), self.dataset.benchmark, sorted(self.recipe.given().items())), 8)
        return self.out / "runs" / self.dataset.name / "-".join([*map(str, words), f"seed{self.recipe.seed}", digest])

    @property
    def is_trained(self) -> bool:
        return any(self.folder.glob(f"scores-{self.data_digest}-*"))

    def known_scores(self, test: dict[str, Any]) -> Scores | None:
        with blaming(path := self._scores_file(test), ValueError):
            return json.loads(path.read_text()) if path.exists() else None

    def scores(self, test: dict[str, Any], **options: Any) -> Scores:
        """Train, or go on training, unless they are known. `options` are `train`'s."""
        if (scores := self.known_scores(test)) is not None:
            return scores
        if not self.is_trained:
            say(f"\n{self.folder}")
            train(self.dataset, out=self.folder, resume=True, **options, **self.recipe.given())
        model = load(self.folder, device=options["device"])
        thinned = (
            {"points": max(model.card.preprocessing.points // test["thinning"], 1)} if "thinning" in test else test
        )
        scores = model.evaluate(self.dataset, up=self.recipe.up, skip_bad=options["skip_bad"], **thinned)
        with blaming(self.folder), atomic_path(self._scores_file(test)) as temporary:
            temporary.write_text(json.dumps(scores))
        return scores

    def _scores_file(self, test: dict[str, Any]) -> Path:
        words = [f"{name}-{value}" for name, value in test.items()] or ["plain"]
        return self.folder / f"{'-'.join(['scores', self.data_digest, *words])}.json"
