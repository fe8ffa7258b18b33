"""What a run says as it goes."""

from itertools import pairwise
from statistics import median_low

from pointweave.terminal import duration
from pointweave.training.plan import Plan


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
