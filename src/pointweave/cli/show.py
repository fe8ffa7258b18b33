"""`pointweave show`."""

from pathlib import Path

from pointweave import terminal
from pointweave.config.terms import Axis


def show(
    file: Path, /, *, out: Path | None = None, label: str | None = None, up: Axis | None = None, overwrite: bool = False
) -> None:
    """Draw a cloud, a mesh or a labelled file, as a page that turns or as a picture.

    Args:
        file: What to draw. It is coloured by its labels, or else by its own colour, or else by height.
        out: A .html or .png file. By default <file>.html, in the current folder.
        label: The field, or column number, that holds each point's label, if it has no usual name.
        up: The axis that points up in the file. By default z, or y for glTF.
        overwrite: Replace an earlier page or picture. Inputs are never replaced.
    """
    from pointweave.report import showing

    out = out or Path(f"{file.stem}.html")
    showing.show(file, out, label=label, up=up, overwrite=overwrite)
    terminal.show(out)
