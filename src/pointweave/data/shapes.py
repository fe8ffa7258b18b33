"""Generated objects with labelled parts, for the demo and the tests. Z is up, and no two are alike."""

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from pointweave.config.terms import NAMES_FILE
from pointweave.io import Cloud, sample_surface, write

Triangles = np.ndarray  # (F, 3 corners, 3)
Parts = dict[str, list[Triangles]]
Draw = Callable[[float, float], float]  # A random number between two bounds.
Vector = Sequence[float]


def _tube(start: Vector, end: Vector, radii: tuple[float, float], *, sides: int = 12, caps: int = 2) -> Triangles:
    """A cone's frustum, closed at its start if `caps` is 1, and at both ends if 2."""
    ends = np.array([start, end], float)
    across = np.linalg.svd(np.diff(ends, axis=0))[2][1:]
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    circle = np.stack([np.cos(angles), np.sin(angles)], 1) @ across
    a, b = (centre + radius * circle for centre, radius in zip(ends, radii, strict=True))
    next_a, next_b = np.roll(a, 1, 0), np.roll(b, 1, 0)
    lids = [(a, next_a, a * 0 + ends[0]), (b, next_b, b * 0 + ends[1])]
    return np.concatenate([np.stack(corners, 1) for corners in [(a, next_a, b), (b, next_a, next_b), *lids[:caps]]])


def _box(centre: Vector, size: Vector) -> Triangles:
    return _tube((0, 0, -0.5), (0, 0, 0.5), (0.5**0.5,) * 2, sides=4) * np.array(size) + np.array(centre)


def _legs(draw: Draw, width: float, depth: float, height: float) -> list[Triangles]:
    radius, splay = draw(0.02, 0.045), draw(1, 1.2)
    corners = [(x * width * 0.42, y * depth * 0.42) for x in (-1, 1) for y in (-1, 1)]
    return [_tube((x * splay, y * splay, 0), (x, y, height), (radius * 0.7, radius)) for x, y in corners]


def _chair(draw: Draw) -> Parts:
    width, depth, height, back = draw(0.4, 0.6), draw(0.4, 0.55), draw(0.35, 0.55), draw(0.3, 0.6)
    return {
        "seat": [_box((0, 0, height), (width, depth, draw(0.03, 0.08)))],
        "back": [_box((0, depth / 2, height + back / 2), (width, draw(0.02, 0.06), back))],
        "leg": _legs(draw, width, depth, height),
    }


def _table(draw: Draw) -> Parts:
    width, depth, height = draw(0.7, 1.8), draw(0.6, 1.0), draw(0.45, 0.9)
    return {"top": [_box((0, 0, height), (width, depth, draw(0.02, 0.07)))], "leg": _legs(draw, width, depth, height)}


def _lamp(draw: Draw) -> Parts:
    height, shade, foot, lean = draw(0.5, 1.3), draw(0.15, 0.3), draw(0.12, 0.25), draw(0, 0.2)
    return {
        "base": [_tube((0, 0, 0), (0, 0, draw(0.02, 0.08)), (foot, foot * draw(0.5, 1)))],
        "pole": [_tube((0, 0, 0), (lean, 0, height), (draw(0.02, 0.035),) * 2)],
        "shade": [
            _tube((lean, 0, height + draw(0.15, 0.35)), (lean, 0, height), (shade * draw(0.3, 1), shade), caps=1)
        ],
    }


def _mug(draw: Draw) -> Parts:
    radius, height, reach, thickness = draw(0.3, 0.5), draw(0.7, 1.2), draw(0.25, 0.45), draw(0.04, 0.07)
    arc = [(radius + reach * np.sin(t), 0, height * (0.5 + 0.32 * np.cos(t))) for t in np.linspace(0, np.pi, 8)]
    return {
        "cup": [_tube((0, 0, 0), (0, 0, height), (radius * draw(0.8, 1), radius), sides=24, caps=1)],
        "handle": [_tube(a, b, (thickness, thickness), caps=0) for a, b in pairwise(arc)],
    }


def _airplane(draw: Draw) -> Parts:
    radius, span, fin = draw(0.07, 0.13), draw(1.3, 2.2), draw(0.2, 0.4)
    wing = _box((draw(-0.1, 0.2), 0, 0), (draw(0.2, 0.4), span, 0.03))
    return {
        "fuselage": [_tube((0.7, 0, 0), (-1, 0, 0), (radius, radius / 2)), _tube((0.7, 0, 0), (1, 0, 0), (radius, 0))],
        "wing": [wing],
        "tail": [_box((-0.9, 0, fin / 2), (0.2, 0.02, fin)), _box((-0.9, 0, draw(0, fin)), (0.15, span / 3, 0.02))],
    }


OBJECTS = {"airplane": _airplane, "chair": _chair, "lamp": _lamp, "mug": _mug, "table": _table}
PARTS = ("fuselage", "wing", "tail", "seat", "back", "leg", "base", "pole", "shade", "cup", "handle", "top")


def make_shape(kind: str, random: np.random.Generator, points: int) -> Cloud:
    """A noisy scan of an object, facing any way, whose labels are places in `PARTS`."""
    parts = {PARTS.index(name): np.concatenate(pieces) for name, pieces in OBJECTS[kind](random.uniform).items()}
    corners = np.concatenate(list(parts.values())).reshape(-1, 3)
    labels = np.repeat(list(parts), [len(triangles) for triangles in parts.values()])
    scan = sample_surface(Cloud(corners, faces=np.arange(len(corners)).reshape(-1, 3), face_labels=labels), points)
    heading = (scan.points[:, 0] + 1j * scan.points[:, 1]) * np.exp(2j * np.pi * random.random())
    turned = np.stack([heading.real, heading.imag, scan.points[:, 2]], 1)
    return Cloud(turned + random.normal(0, 0.003, turned.shape), labels=scan.labels)


def write_shapes(root: Path, counts: dict[str, int], *, points: int = 2048, seed: int = 0) -> None:
    """A data folder for either task, with `counts[split]` objects of each kind as `root/split/kind/*.ply`."""
    random = np.random.default_rng(seed)
    for split, count in counts.items():
        for kind in OBJECTS:
            (root / split / kind).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                shape = make_shape(kind, random, points)
                write(root / split / kind / f"{kind}_{number:03}.ply", Cloud(shape.points), shape.labels)
    (root / NAMES_FILE).write_text(json.dumps(dict(enumerate(PARTS)), indent=1))
