"""`pointweave reproduce`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pointweave.config import Recipe
from pointweave.terminal import duration, say, show


def reproduce(
    table: str | None = None,
    /,
    *,
    data: str | None = None,
    seeds: int = 1,
    out: Path = Path("reproduce"),
    estimate: bool = False,
    sizes: bool = False,
    json: bool = False,
    settings: Annotated[Recipe | None, Parameter(name="*", group="Recipe", negative=None, show=False)] = None,
    recipe: str | None = None,
    device: str | None = None,
    devices: int = 1,
    skip_bad: bool = False,
) -> None:
    """Run a table or a figure of the papers, and print it beside the published one. Run it again to resume.

    It also takes the recipe options of train. For a smaller budget, give --epochs, --points or --time (for each run).

    Args:
        table: Such as ct-table3. Without one, they are listed.
        data: A data folder or a benchmark's name. By default the paper's benchmark.
        seeds: How many runs to average for each row.
        out: The folder for the runs, the results and the figures. Tables share the runs that they have in common.
        estimate: Only say how long it would take.
        sizes: Only count parameters and multiply-adds, which needs no data.
        json: Print one JSON object for each data set.
        recipe: A recipe's name or a TOML file, in place of the papers' recipes.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
        devices: Train in this many processes.
        skip_bad: Go on without the files that cannot be read.
    """
    from pointweave.reproduction.tables import all_tables, find_table

    if table is None:
        for name, one in all_tables().items():
            show(one.model_dump_json() if json else f"{name:15} {one.title} ({', '.join(one.columns)})")
        return
    chosen = find_table(table)
    from pointweave.reproduction.experiment import Request, experiments, sizes_only

    if sizes:
        results = [sizes_only(chosen)]
    else:
        request = Request(data, out, seeds, recipe, settings.given() if settings else {}, device, devices, skip_bad)
        planned = experiments(chosen, request)
        seconds = sum(experiment.seconds_left() for experiment in planned)
        if estimate:
            show(f'{{"seconds": {seconds:.0f}}}' if json else f"{chosen.name} would take about {duration(seconds)}.")
            return
        if seconds:
            say(f"{chosen.name} will take about {duration(seconds)}. If it is stopped, the same command resumes it.")
        results = [experiment.run() for experiment in planned]
    for result in results:
        show(result.model_dump_json(ensure_ascii=True) if json else f"\n{result.text()}")
