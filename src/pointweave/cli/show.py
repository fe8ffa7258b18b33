"""`pointweave show`."""

from collections.abc import Mapping
from pathlib import Path

from pointweave import terminal
from pointweave.config.terms import NAMES_FILE, Axis
from pointweave.errors import PointweaveError, warn

_DATA_DEPTH = 3  # As in data/test/chair/a.ply.


def show(
    file: Path,
    /,
    *,
    out: Path | None = None,
    label: str | None = None,
    truth: str | None = None,
    names: Path | None = None,
    up: Axis | None = None,
    overwrite: bool = False,
) -> None:
    """Draw a cloud, a mesh or a labelled file, as a page to explore or as a picture.

    Args:
        file: What to draw. It is coloured by its errors, or else by its labels, its own colour or its height.
        out: A .html or .png file. By default <file>.html, in the current folder.
        label: The field, or column number, that holds each point's label, if it has no usual name.
        truth: The field that holds each point's true label, if it has no usual name.
        names: A labels.json or a model, which names the labels. By default the labels.json of the file's data folder.
        up: The axis that points up in the file. By default z, or y for glTF.
        overwrite: Replace an earlier page or picture. Inputs are never replaced.
    """
    from pointweave.report import showing

    out = out or Path(f"{file.stem}.html")
    known = _names_from(names) if names else _names_near(file)
    drawing = showing.show(file, out, label=label, truth=truth, names=known, up=up, overwrite=overwrite)
    if drawing.plot.thinning:
        terminal.say(f"{drawing.plot.thinning}.")
    terminal.show(out)


def _names_near(file: Path) -> dict[int, str]:
    """LAS has names of its own."""
    folders = () if file.suffix.lower() in (".las", ".laz") else file.absolute().parents[:_DATA_DEPTH]
    found = next((path for folder in folders if (path := folder / NAMES_FILE).is_file()), None)
    try:
        return _names_from(found) if found else {}
    except PointweaveError as error:  # It was not asked for, and may be another program's.
        warn(file, f"its labels go unnamed: {error}")
        return {}


def _names_from(source: Path) -> dict[int, str]:
    if source.name == NAMES_FILE and source.is_file():
        from pointweave.data.label_ids import read_label_ids

        ids = read_label_ids(source.parent)
        return _with_aliases(ids.names, ids.aliases)
    if source.suffix == ".json":
        raise PointweaveError(f"{source}: --names takes a model, or an existing file that is named {NAMES_FILE}")
    from pointweave.models.checkpoint import read_checkpoint

    card = read_checkpoint(source).card
    pairs = zip(card.vocabulary.labels, card.vocabulary.names, strict=True)
    return _with_aliases({label: name for label, name in pairs if isinstance(label, int)}, card.preprocessing.aliases)


def _with_aliases(names: dict[int, str], aliases: Mapping[int, int]) -> dict[int, str]:
    from pointweave.report.cloud_plots import UNLABELLED

    return names | {id_: UNLABELLED if first == -1 else names.get(first, str(first)) for id_, first in aliases.items()}
