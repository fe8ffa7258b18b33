"""The files of a run folder, and how each is told from a user's own file of the same name."""

from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError, safe_open

from pointweave.config.terms import CURVES_FILE, MODEL_FILE, STATE_FILE
from pointweave.data.folders import holds_curves
from pointweave.models.checkpoint import CARD, PROGRESS
from pointweave.report.page import is_our_page


def _is_our_tensors(path: Path) -> bool | None:
    """None if it is too damaged to tell."""
    try:
        with safe_open(path, "np") as file:
            return CARD in (file.metadata() or {}) or PROGRESS in file.keys()  # noqa: SIM118
    except SafetensorError:
        return None


def _is_our_recipe(path: Path) -> bool:
    """A run writes out every setting, even those that nobody would type."""
    content = path.read_bytes()
    return all(name in content for name in (b"first_rows =", b"right_angles =", b"final_rate ="))


RUN_FILES: dict[str, Callable[[Path], bool | None]] = {
    MODEL_FILE: _is_our_tensors,
    STATE_FILE: _is_our_tensors,
    "recipe.toml": _is_our_recipe,
    CURVES_FILE: holds_curves,
    "report.html": is_our_page,
}


def foreign_files(folder: Path) -> list[Path]:
    """Those that a run would replace, though no run wrote them. A damaged one is a run's if it lies among a run's."""
    paths = [folder / name for name in RUN_FILES if (folder / name).exists()]
    verdicts = {path: path.is_file() and RUN_FILES[path.name](path) for path in paths}
    has_run = any(verdicts.values())
    return [path for path, is_ours in verdicts.items() if not (has_run if is_ours is None else is_ours)]
