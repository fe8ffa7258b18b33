"""An exported graph in ONNX Runtime against `predict`, on generated objects.

Rounding can swap two almost equally near neighbours, which moves a few answers by a little. So each batch is judged
by its median error, and by the labels that `predict` is clear about.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pointweave.config import Preprocessing
from pointweave.config.terms import FEATURE_WIDTHS
from pointweave.data.shapes import OBJECTS, make_shape
from pointweave.errors import blaming
from pointweave.inference.inputs import Input, open_input
from pointweave.inference.predictor import Predictor
from pointweave.io import Cloud
from pointweave.sampling.objects import to_points
from pointweave.sampling.preparing import turn_upright
from pointweave.sampling.subsets import subset_size

_MEDIAN_ERROR = 1e-3  # An answer's error is its largest difference in a probability.
_CLEAR_LEAD = 0.1  # A label has changed if `predict` puts it this far behind its own.
_CHANGED_SHARE = 0.01
_SURVEY_ORIGIN = np.array([500_000, 5_000_000, 100])


@dataclass(frozen=True)
class Agreement:
    """What an export was checked on, and how it did."""

    clouds: int
    sizes: list[int]
    same_labels: float  # As a share.
    median_error: float  # In the worst batch.

    def __str__(self) -> str:
        sizes = " to ".join(f"{size:,}" for size in sorted({min(self.sizes), max(self.sizes)}))
        return (
            f"Checked in ONNX Runtime against predict, on {self.clouds} clouds of "
            f"{sizes} points: {self.same_labels:.2%} of the labels are the same, and the median error of "
            f"the probabilities is at most {self.median_error:.1g}."
        )


def check_graph(graph: bytes, predictor: Predictor, portable: bool = False) -> Agreement:
    """Raise a `PointweaveError` unless the graph agrees with the predictor."""
    import onnxruntime

    if portable:  # It has no filter for strays.
        predictor = replace(predictor, settings=predictor.settings.changed(keep_strays=True))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    with blaming("ONNX Runtime cannot load the export", Exception):
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    sizes: list[int] = []
    same, medians = [], []
    for batch in [_portable_batch(predictor)] if portable else _batches(predictor.settings):
        categories = np.arange(len(sizes), len(sizes) + len(batch)) % max(len(predictor.task.categories), 1)
        fault = f"the export is wrong for clouds of {batch.shape[1]:,} points, so it was not written"
        with blaming(fault, Exception):
            found, *flags = _run(session, batch, categories, portable)
        wanted = np.stack([predicted(predictor, *pair) for pair in zip(batch, categories.tolist(), strict=True)])
        with blaming(fault, ValueError):
            medians.append(_compare(found, wanted))
            if flags:
                _compare_flags(flags[0], [_open(predictor, rows, 0) for rows in batch], predictor)
        same.append((found.argmax(-1) == wanted.argmax(-1)).ravel())
        sizes += [batch.shape[1]] * len(batch)
    return Agreement(len(sizes), sorted(set(sizes)), float(np.concatenate(same).mean()), max(medians))


def _run(session: Any, clouds: np.ndarray, categories: np.ndarray, one_by_one: bool) -> list[np.ndarray]:
    given = {"points": clouds, "category": categories}
    parts = [slice(i, i + 1) for i in range(len(clouds))] if one_by_one else [slice(None)]
    outputs = (session.run(None, {one.name: given[one.name][part] for one in session.get_inputs()}) for part in parts)
    return list(map(np.concatenate, zip(*outputs, strict=True)))


def _open(predictor: Predictor, rows: np.ndarray, category: int) -> Input:
    names, categories = predictor.settings.features, predictor.task.categories
    points, *features = np.split(rows, np.cumsum([3, *map(FEATURE_WIDTHS.__getitem__, names)])[:-1], 1)
    columns: dict[str, Any] = dict(zip(names, features, strict=True))
    return open_input(Cloud(points, **columns), predictor, categories[category] if categories else None)


def predicted(predictor: Predictor, rows: np.ndarray, category: int) -> np.ndarray:
    """The probabilities behind `predict`'s answer for one cloud of the graph's input, in the form of its output."""
    one = _open(predictor, rows, category)
    [(_, probabilities)] = predictor.run([one])
    if not predictor.task.per_point:
        return probabilities.numpy()
    answer = torch.zeros(len(rows), probabilities.shape[1])
    for some, values in to_points(probabilities, one.subset, one.placed):
        answer[some] = values
    return answer.numpy()


def _compare(found: np.ndarray, wanted: np.ndarray) -> float:
    """The median error, or a `ValueError` that says what is amiss."""
    if found.shape != wanted.shape:
        raise ValueError(f"its output has the shape {found.shape}, not {wanted.shape}")
    if not np.isfinite(found).all():
        raise ValueError("its probabilities are not all numbers")
    if not (error := float(np.median(np.abs(found - wanted).max(-1)))) <= _MEDIAN_ERROR:
        raise ValueError(f"its probabilities differ from predict's by {error:.2g} in the median")
    behind = wanted.max(-1) - np.take_along_axis(wanted, found.argmax(-1)[..., None], -1)[..., 0]
    if (changed := (behind > _CLEAR_LEAD).mean()) > _CHANGED_SHARE:
        raise ValueError(f"{changed:.0%} of its labels differ from predict's")
    return error


def _compare_flags(found: np.ndarray, inputs: list[Input], predictor: Predictor) -> None:
    scores = np.asarray(predictor.strangeness([one.subset for one in inputs], torch.tensor([x.radius for x in inputs])))
    if ((found != (scores > 1)) & (np.abs(scores - 1) > _CLEAR_LEAD)).any():
        raise ValueError("it calls other clouds unfamiliar than predict does")


def _batches(settings: Preprocessing) -> Iterator[np.ndarray]:
    """Fewer points than a neighbourhood, a view and a subset hold, then far more. Some have NaN or a stray."""
    random = np.random.default_rng(0)
    view = settings.points
    for clouds, size in (1, 1), (5, 7), (6, view // 2 + 9), (7, view + 9), (5, subset_size(settings) * 5 // 2):
        batch = np.stack([_cloud(settings, size, random) for _ in range(clouds)])
        batch[1::2, : size // 8] = np.nan
        batch[2::3, -1, :3] += 10 * (settings.radius or 1)
        yield batch


def _portable_batch(predictor: Predictor) -> np.ndarray:
    """Near the origin, and in the order of `predict`'s subsets, whose first rows the descriptors go by."""
    settings, random = predictor.settings, np.random.default_rng(0)
    batch = np.stack([_cloud(settings, settings.points, random) for _ in range(24)])
    batch[..., :3] -= batch[:, :1, :3]
    return np.stack([rows[_open(predictor, rows, 0).prepared.rows] for rows in batch.astype(np.float32)])


def _cloud(settings: Preprocessing, size: int, random: np.random.Generator) -> np.ndarray:
    points = torch.from_numpy(make_shape(str(random.choice(list(OBJECTS))), random, size).points)
    for _ in range(3):  # Three quarter turns undo one.
        points = turn_upright(points, settings.up)
    features = random.random((size, settings.channels - 3))
    if "intensity" in settings.features:
        level = settings.intensity_levels[1] if settings.intensity_levels else settings.intensity / 2
        features[:, -1] = (features[:, -1] + 0.5) * level
    return np.hstack([(points.numpy() + _SURVEY_ORIGIN) * (settings.radius or 1), features])
