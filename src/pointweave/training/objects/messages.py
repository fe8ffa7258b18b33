"""What a run on single objects says as it starts."""

from typing import TYPE_CHECKING

from pointweave.config.terms import TASK_NOUNS
from pointweave.io.names import is_placeholder
from pointweave.terminal import counted, listing
from pointweave.training.inheriting import settings_of

if TYPE_CHECKING:
    from pointweave.training.objects.plan import ObjectPlan

_MUCH_THINNED = 4
_DETAIL = "\nHalf of the points are taken from where a cloud is least flat, so that small parts get enough (--detail)."


def describe(plan: "ObjectPlan") -> str:
    task, settings = plan.task, plan.card.preprocessing
    categories = f" in {len(task.categories)} categories" if task.categories else ""
    # An unnamed column is never taken for labels unasked, so say how to ask.
    first = plan.training[0]
    unnamed = [] if first.labels else [name for name in first.fields if is_placeholder(name)]
    hint = f"If {unnamed[-1]} labels the points, give --label {unnamed[-1]} to learn parts.\n" if unnamed else ""
    choice = f"{len(plan.validation):,} to choose the checkpoint" if plan.validation else "none to validate on"
    length = f"{counted(plan.recipe.epochs, 'epoch')} at {settings.points} points"
    return (
        f"Task: {task.name}, {counted(task.size, TASK_NOUNS[task.name][0])}{categories}. "
        f"{counted(len(plan.training), 'cloud')} to train on, {choice}.\n{hint}{_describe_thinning(plan)}"
        f"{plan.headline(length)}{_describe_start(plan)}{_DETAIL if settings.detail else ''}"
    )


def _describe_thinning(plan: "ObjectPlan") -> str:
    largest = max(plan.training, key=lambda sample: sample.count)
    if not plan.task.per_point or largest.count < _MUCH_THINNED * largest.subset_size:
        return ""
    return (
        f"Each file is taken as one object, and thinned from up to {largest.count:,} points to "
        f"{largest.subset_size:,}. If they are whole scenes, give --task scene.\n"
    )


def _describe_start(plan: "ObjectPlan") -> str:
    if not plan.start:
        return ""
    former = plan.start.card
    before, now = settings_of(former), settings_of(plan.card)
    kept = [_as_option(name, value) for name, value in before.items() if value and value == now[name]]
    lines = [f"Inherited: {' '.join(kept) or 'only the network'}."]
    if changed := [_as_option(name, value) for name, value in before.items() if value and value != now[name]]:
        lines.append(f"Not inherited: {' '.join(changed)}.")
    known = zip(former.vocabulary.labels, former.vocabulary.names, strict=True)
    if lost := [name for label, name in known if plan.task.number(label) is None]:
        lines.append(f"The new model will not know {listing(lost, 10)}, which this data lacks.")
    return "".join(f"\n{line}" for line in lines)


def _as_option(name: str, value: object) -> str:
    option = f"--{name.replace('_', '-')}"
    return option if value is True else f"{option} {','.join(value) if isinstance(value, tuple) else value}"
