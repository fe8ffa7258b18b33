"""What a run says as it goes."""

from itertools import pairwise
from statistics import median_low

from pointweave.config.terms import TASK_NOUNS
from pointweave.io.names import is_placeholder
from pointweave.terminal import counted, duration, listing
from pointweave.training.inheriting import settings_of
from pointweave.training.plan import Plan

_DETAIL = "\nHalf of the points are taken from where a cloud is least flat, so that small parts get enough (--detail)."


def describe(plan: Plan, processes: int) -> str:
    recipe, task, settings = plan.recipe, plan.task, plan.card.preprocessing
    categories = f" in {len(task.categories)} categories" if task.categories else ""
    # An unnamed column is never taken for labels unasked, so say how to ask.
    first = plan.training[0]
    unnamed = [] if first.labels else [name for name in first.fields if is_placeholder(name)]
    hint = f"If {unnamed[-1]} labels the points, give --label {unnamed[-1]} to learn parts.\n" if unnamed else ""
    choice = f"{len(plan.validation):,} to choose the checkpoint" if plan.validation else "none to validate on"
    terms = f"\nThe model will be bound by its data's terms: {plan.card.terms}" if plan.card.terms else ""
    origin = f" from {plan.card.recipe['init']}" if plan.start else ""
    place = f"{plan.device.type} with {processes} processes" if processes > 1 else plan.device
    return (
        f"Task: {task.name}, {counted(task.size, TASK_NOUNS[task.name][0])}{categories}. "
        f"{counted(len(plan.training), 'cloud')} to train on, {choice}.\n{hint}"
        f"Training {plan.card.network}{origin} on {place} in {recipe.precision}: "
        f"{counted(plan.recipe.epochs, 'epoch')} at {settings.points} points, {settings.up.upper()} up.{terms}"
        f"{_describe_start(plan)}{_DETAIL if settings.detail else ''}"
    )


def _describe_start(plan: Plan) -> str:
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


def seconds_per_point(history: list[dict[str, float]]) -> float:
    """An epoch's time goes roughly with its point count. The median leaves out one that compiled, or was paused."""
    recent = pairwise([{"seconds": 0.0}, *history][-11:])
    return median_low((row["seconds"] - last["seconds"]) / row["points"] for last, row in recent)


def describe_epoch(plan: Plan, history: list[dict[str, float]], is_best: bool) -> str:
    epoch = len(history)
    epochs = plan.recipe.epochs
    row = history[-1]
    figures = [f"{name.replace('_', ' ')} {x:.3f}" for name, x in row.items() if name.startswith(("loss", "val"))]
    left = seconds_per_point(history) * sum(map(plan.points_in, range(epoch + 1, epochs + 1)))
    ending = f"{'saved' if is_best else '':5}  {duration(left) + ' left' if left else ''}"
    return f"epoch {epoch:>{len(str(epochs))}}/{epochs}  {'  '.join(figures[:2])}  {ending}".rstrip()
