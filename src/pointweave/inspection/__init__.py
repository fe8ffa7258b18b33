"""What a file, a data folder, a benchmark or a model holds, and what is wrong with it. A file needs no torch."""

from pathlib import Path

from pointweave.config.shipped import shipped_models
from pointweave.config.terms import MODEL_FILE, OUTPUT_NAME, TaskName
from pointweave.data.arrays import is_batch
from pointweave.data.dataset import parse_source
from pointweave.data.folders import find_clouds
from pointweave.errors import PointweaveError, blaming
from pointweave.inspection.findings import Findings
from pointweave.io import SUFFIXES


def inspect(path: Path, *, label: str | None = None, task: TaskName | None = None, progress: bool = False) -> Findings:
    """A report that is ready for JSON. `label` and `task` are what `train` would be given."""
    with blaming(path):
        exists = path.exists()
    if not exists:
        if str(path).lower() in shipped_models():
            return _inspect_model(path)
        if not parse_source(path)[1]:
            raise PointweaveError(f"{path}: no such file or folder")
        return _inspect_data(path, label, task, progress)
    if path.is_file() and (task == "scene" or is_batch(path)):
        return _inspect_data(path, label, task, progress)
    if not path.is_dir() and (path.suffix.lower() in SUFFIXES or not _is_safetensors(path)):
        from pointweave.inspection.file import inspect_file

        return inspect_file(path, label)
    if not path.is_dir() or ((path / MODEL_FILE).exists() and not _has_data(path)):
        return _inspect_model(path)
    return _inspect_data(path, label, task, progress)


def _has_data(folder: Path) -> bool:
    """A run may have been written into its data folder."""
    try:
        return not all(OUTPUT_NAME.fullmatch(file.name) for file in find_clouds(folder))
    except PointweaveError:
        return False


def _inspect_model(path: Path) -> Findings:
    from pointweave.inspection.model import inspect_model

    return inspect_model(path)


def _inspect_data(path: Path, label: str | None, task: TaskName | None, progress: bool) -> Findings:
    from pointweave.inspection.folder import inspect_folder

    return inspect_folder(path, label, task, progress)


def _is_safetensors(path: Path) -> bool:
    """`Model.save` takes any name, but the file always has a length and then JSON."""
    if path.suffix == ".safetensors" or not path.is_file():
        return path.is_file()
    with blaming(path), path.open("rb") as file:
        return file.read(10)[6:] == b'\0\0{"'
