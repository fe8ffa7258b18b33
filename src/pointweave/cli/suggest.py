"""`pointweave suggest`."""

from json import dumps
from pathlib import Path

from pointweave.config.terms import Axis
from pointweave.terminal import counted, show


def suggest(
    folder: Path | None = None,
    /,
    *,
    labelled: str | None = None,
    model: Path = Path("modelnet40"),
    count: int = 10,
    json: bool = False,
    up: Axis | None = None,
    skip_bad: bool = False,
    device: str | None = None,
) -> None:
    """Pick the clouds that are most worth labelling, and the labelled ones that are most likely wrong.

    Args:
        folder: Clouds of single objects that have no label yet.
        labelled: A data folder of classes. Its labels are checked, and the picks complete it.
        model: The model whose features say which clouds are alike.
        count: The most files in each list.
        json: Print one JSON object.
        up: The files' up axis, if it differs from the model's.
        skip_bad: Go on without the files that cannot be read.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
    """
    from pointweave import suggestion

    found = suggestion.suggest(
        folder, labelled=labelled, model=model, count=count, up=up, skip_bad=skip_bad, device=device
    )
    if json:
        print(dumps(found))
        return
    if folder:
        show("Label these, the most useful first:" if found["to_label"] else "Every file has a label already.")
        for one in found["to_label"]:
            show(f"  {one['file']} (stands for {counted(one['stands_for'], 'cloud')})")
    if labelled:
        show("Check these, the most doubtful first:" if found["to_check"] else "No label looks wrong.")
        for one in found["to_check"]:
            show("  {file}: is labelled {label}, but looks like {looks_like}".format(**one))
