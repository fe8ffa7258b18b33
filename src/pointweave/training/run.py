"""The run folder."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from pointweave.checkpoint import MODEL_FILE, Checkpoint, write_checkpoint
from pointweave.config import Recipe
from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path


def default_folder(data: Path) -> Path:
    return Path("runs", data.resolve().name)


class Run:
    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self._overwrite = folder, overwrite
        self._model, self._recipe, self._metrics = (
            folder / name for name in (MODEL_FILE, "recipe.toml", "metrics.csv")
        )
        self._rows: list[dict[str, float]] = []
        self._recipe_text, self._saved = "", False
        with blaming(folder):
            if not overwrite and any(path.exists() for path in (self._model, self._recipe, self._metrics)):
                raise PointweaveError(f"{folder}: already holds a run; choose another --out, or give --overwrite")

    @contextmanager
    def claimed(self, recipe: Recipe) -> Iterator[None]:
        """Hold the folder against a second run, and let go of it if no model comes of this one."""
        self._recipe_text = tomli_w.dumps(recipe.model_dump(exclude_none=True))
        with blaming(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            is_new = not self._recipe.exists()
            self._recipe.touch(exist_ok=self._overwrite)
        try:
            yield
        finally:
            if is_new and not self._saved:
                self._recipe.unlink(missing_ok=True)

    def save(self, checkpoint: Checkpoint) -> None:
        """Until this is first called, a run that is being overwritten stays whole."""
        write_checkpoint(checkpoint, self._model)
        if not self._saved:
            self._saved = True
            with blaming(self._recipe), atomic_path(self._recipe) as temporary:
                temporary.write_text(self._recipe_text, "utf-8")

    def log(self, row: dict[str, float]) -> None:
        self._rows.append(row)
        if self._saved:
            with (
                blaming(self._metrics),
                atomic_path(self._metrics) as temporary,
                temporary.open("w", newline="") as file,
            ):
                writer = csv.DictWriter(file, list({name: None for row in self._rows[::-1] for name in row}))
                writer.writeheader()
                writer.writerows(self._rows)
