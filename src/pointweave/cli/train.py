"""`pointweave train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pointweave.config import Recipe


def train(
    data: Path,
    /,
    *,
    out: Path | None = None,
    settings: Annotated[Recipe | None, Parameter(name="*", group="Recipe")] = None,
    recipe: Path | None = None,
    device: str | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
) -> None:
    """Train a classifier or a part segmenter on a folder of scans.

    Args:
        data: A sub-folder for each class, or files with a label for each point.
        out: The run folder. By default runs/<the data folder's name>.
        recipe: A TOML file of the settings below, such as an earlier run's recipe.toml. Options override it.
        device: cpu, cuda, cuda:1 and so on. By default CUDA where there is one.
        overwrite: Replace a run that is already in the run folder.
        skip_bad: Go on without the files that cannot be read.
    """
    from pointweave import training
    from pointweave.cli.scores import describe_run
    from pointweave.training.run import default_folder

    out, given = out or default_folder(data), settings.model_dump(exclude_unset=True) if settings else {}
    model = training.train(data, out=out, recipe=recipe, device=device, overwrite=overwrite, skip_bad=skip_bad, **given)
    describe_run(model.card, out)
