"""Writing a page or a picture whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path


@contextmanager
def saving(path: str | Path) -> Iterator[Path]:
    path = Path(path)
    with blaming(path):
        if path.exists() and not path.is_file():
            raise PointweaveError(f"{path}: is {'a folder, not a file' if path.is_dir() else 'not an ordinary file'}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            yield temporary
