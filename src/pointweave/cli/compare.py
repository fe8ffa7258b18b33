"""`pointweave compare`."""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pointweave.cli.scores import summarise
from pointweave.config import Recipe
from pointweave.terminal import counted, duration, show


def compare(
    data: str,
    /,
    *,
    models: str | None = None,
    recipes: str | None = None,
    folds: int = 5,
    per_class: int | None = None,
    out: Path | None = None,
    json: bool = False,
    settings: Annotated[Recipe | None, Parameter(name="*", group="Recipe", show=False, negative=None)] = None,
    recipe: str | None = None,
    device: str | None = None,
    devices: int = 1,
    skip_bad: bool = False,
) -> None:
    """Cross-validate several networks or recipes, and say which differences are real. Run it again to resume.

    It also takes the recipe options of train, such as --epochs or --time (for each run).

    Args:
        data: What train takes. Its test split, if it has one, is left alone.
        models: Networks, such as ctnet,dgcnn.
        recipes: Or recipes: names or TOML files, with commas between.
        folds: Each cloud is scored once, by a model that was trained on the other folds.
        per_class: Train on only this many clouds of each class.
        out: The folder for the runs. By default runs/compare-<the data's name>.
        json: Print a list with one JSON object for each network or recipe.
        recipe: The recipe that all of --models follow.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
        devices: Train in this many processes.
        skip_bad: Go on without the files that cannot be read.
    """
    from pointweave import comparison

    results = comparison.compare(
        data,
        models=models or (),
        recipes=recipes or (),
        folds=folds,
        per_class=per_class,
        out=out,
        recipe=recipe,
        device=device,
        devices=devices,
        skip_bad=skip_bad,
        **settings.given() if settings else {},
    )
    if json:
        print(dumps(results))
        return
    for one in results:
        show(f"{one['model']}, {summarise(one)}")
        times = (
            f"{duration(one['training_seconds'])} to train, {1e3 * one['seconds_per_cloud']:.0f} ms a cloud to score"
        )
        show(f"  {counted(one['parameters'], 'parameter')}, {times}")
    verdicts = [
        f"{one['model']} is better than {', '.join(one['better_than'])}." for one in results if one["better_than"]
    ]
    if len(results) > 1:
        show(" ".join([*verdicts, f"{'Any other' if verdicts else 'Every'} difference is within noise."]))
