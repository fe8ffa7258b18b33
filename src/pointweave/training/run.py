"""The run folder. Only one process of a run touches it, and each file is replaced whole or not at all."""

import csv
import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.torch
import tomli_w
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from torch import Tensor

from pointweave.config.terms import FORMAT_VERSION
from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path
from pointweave.models.checkpoint import PROGRESS, Checkpoint, checksum_of, storable, write_checkpoint
from pointweave.report.page import write_report
from pointweave.report.records import Report
from pointweave.training.objects.format_1 import with_new_fields
from pointweave.training.run_files import RUN_FILES, foreign_files
from pointweave.training.state import Progress


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(folder / ".pointweave.lock", timeout=0)
        self.model, self._state, self._recipe, self._metrics, self._report = (folder / name for name in RUN_FILES)
        self._made: list[Path] = []
        self._has_state = self._has_model = False  # Of this run, and not of one that it overwrites.

    def claim(self, *, resume: bool, overwrite: bool) -> tuple[Progress | None, dict[str, Tensor]]:
        """Hold the folder against a second run. Returns what there is to resume from."""
        with blaming(self.folder):
            self._made = [folder for folder in (self.folder, *self.folder.parents) if not folder.exists()]
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise PointweaveError(
                    f"{self.folder}: another run is training there now; choose another --out"
                ) from None
            for half_written in self.folder.glob(f".{'[0-9a-f]' * 16}.tmp.*"):
                half_written.unlink()
            if foreign := foreign_files(self.folder):
                raise PointweaveError(f"{foreign[0]}: is no file of a run, so it is not replaced; choose another --out")
            if resume and self._state.exists():
                return self._read_state()
            if not overwrite and any((self.folder / name).exists() for name in RUN_FILES):
                choices = "give --resume or --overwrite" if self._state.exists() else "give --overwrite"
                raise PointweaveError(f"{self.folder}: already holds a run; choose another --out, or {choices}")
        return None, {}

    def close(self) -> None:
        """Let go of the folder, and remove it if this run made it and left nothing there."""
        if self._lock.is_locked:
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()
            self._lock.release()
        with suppress(OSError):
            for folder in self._made:
                folder.rmdir()

    def finish(self, progress: Progress, report: Report) -> None:
        """The state keeps only what tells this run from another."""
        with _explaining_full_disk():
            write_report(report, self._report)
        self.save_state(progress.model_copy(update={"finished": True}), {})

    def save_model(self, checkpoint: Checkpoint, start: Progress) -> None:
        """Until this is first called, the model of a run that is being overwritten stays."""
        if not self._has_state:
            self.save_state(start, {})  # A model without a state would be taken for another run's.
        with _explaining_full_disk():
            write_checkpoint(checkpoint, self.model)
        if not self._has_model:
            self._report.unlink(missing_ok=True)
            with self._replacing(self._recipe) as temporary:
                settings = {name: value for name, value in start.recipe.items() if value is not None}
                temporary.write_text(tomli_w.dumps(settings), "utf-8")
            self._has_model = True

    def save_state(self, progress: Progress, tensors: dict[str, Tensor]) -> None:
        tensors = {name: storable(x) for name, x in tensors.items()}
        fields = progress.model_dump() | {"checksum": checksum_of(tensors)}
        record = torch.frombuffer(bytearray(json.dumps(fields).encode()), dtype=torch.uint8)
        content = safetensors.torch.save(tensors | {PROGRESS: record})
        with self._replacing(self._state) as temporary:
            temporary.write_bytes(content)
        self._has_state = True

    def save_history(self, rows: list[dict[str, float]]) -> None:
        if self._has_model:
            with self._replacing(self._metrics) as temporary, temporary.open("w", newline="") as file:
                writer = csv.DictWriter(file, max((list(row) for row in rows), key=len))
                writer.writeheader()
                writer.writerows(rows)

    def _read_state(self) -> tuple[Progress, dict[str, Tensor]]:
        with blaming(f"{self._state}: is damaged; start again with --overwrite", SafetensorError, KeyError, ValueError):
            tensors = safetensors.torch.load(self._state.read_bytes())
            fields = json.loads(tensors.pop(PROGRESS).numpy().tobytes())
            if "format_version" not in fields:
                fields = with_new_fields(fields, self._state.stat().st_mtime)
            elif fields["format_version"] > FORMAT_VERSION:
                raise PointweaveError(f"{self._state}: is of a newer release; upgrade pointweave")
            elif fields.pop("checksum") != checksum_of(tensors):
                raise ValueError("its weights do not match their checksum")
            progress = Progress(**fields)
        self._has_state = True
        self._has_model = progress.best is not None
        return progress, tensors

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[Path]:
        with _explaining_full_disk(), blaming(path), atomic_path(path) as temporary:
            yield temporary


@contextmanager
def _explaining_full_disk() -> Iterator[None]:
    try:
        yield
    except PointweaveError as error:
        if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise PointweaveError(
            f"{error}. What was saved before is whole: free some space, then give --resume"
        ) from error
