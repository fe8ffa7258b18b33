"""Users' names, as they are shown."""

from pointweave.terminal import printable


def shortened(text: str, most: int = 200) -> str:
    """One line of at most `most` characters. The middle goes, as paths and class names often differ at the end."""
    text = printable(text).replace("\n", r"\n")
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 - most + 1 :]}"
