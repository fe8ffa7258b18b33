"""Write meshes of made-up furniture, in a folder for each of twelve ModelNet40 classes, for `depth_images.py`.

They owe nothing to any test split, so they may be used to choose settings. Lengths are in metres, with Z up and the
front toward -Y. `x` and `y` are half of a piece's width and depth.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import trimesh

SIDES = -1, 1
random = np.random.default_rng()
between = random.uniform


def chance(share):
    return random.random() < share


def box(xs, ys, zs):
    return trimesh.creation.box(bounds=np.sort([xs, ys, zs]).T)


def slab(x, y, low, high):
    return box((-x, x), (-y, y), (low, high))


def disc(radius, low, high):
    return trimesh.creation.cylinder(radius, segment=[[0, 0, low], [0, 0, high]], sections=20)


def cushion(centre, half_sizes):
    ball = trimesh.creation.icosphere(2)
    return trimesh.Trimesh(np.sign(ball.vertices) * abs(ball.vertices) ** 0.5 * half_sizes + centre, ball.faces)


def legs(x, y, height, thickness):
    corners = product(SIDES, SIDES)
    return [box((i * x, i * (x - thickness)), (j * y, j * (y - thickness)), (0, height)) for i, j in corners]


def sides(x, thickness, ys, zs):
    return [box((side * x, side * (x - thickness)), ys, zs) for side in SIDES]


def drawers(x, y, low, high, count):
    hollow = [*sides(x, 0.02, (-y, y), (low, high)), box((-x, x), (y - 0.02, y), (low, high))]
    parts = [*hollow, slab(x, y, low, low + 0.02)] if chance(0.5) else [slab(x, y, low, high)]
    step = (high - low) / count
    for z in low + step * np.arange(count):
        parts.append(box((0.03 - x, x - 0.03), (-y - 0.015, -y), (z + 0.01, z + step - 0.01)))
        parts.append(box((-0.06, 0.06), (-y - 0.04, -y), (z + step / 2, z + step / 2 + 0.015)))
    return [*parts, slab(x + 0.02, y + 0.02, high, high + 0.025), *legs(x, y, low, 0.05)]


def bathtub():
    outline = [[0, 0], [0.8, 0], [0.97, 0.5], [1.05, 0.52], [1.05, 0.55], [0.9, 0.55], [0.75, 0.1], [0, 0.06]]
    tub = trimesh.creation.revolve(outline, sections=32)
    plan = tub.vertices[:, :2]
    squareness = np.linalg.norm(plan, axis=1) / (np.linalg.norm(plan, between(3, 6), axis=1) + 1e-9)
    plan *= squareness[:, None] * [between(0.75, 0.9), between(0.35, 0.45)]
    return [tub]


def bed():
    x, y, z = between(0.5, 0.95), between(1, 1.1), between(0.4, 0.6)
    frame = [slab(x, y, between(0.02, 0.2), z - 0.15), *legs(x, y, 0.2, 0.07)]
    head = box((-x, x), (y, y + 0.04), (0, z + between(0.3, 0.7)))
    foot = box((-x, x), (-y, -y - 0.04), (0, z + between(0, 0.2)))
    pillows = [cushion([side * x / 2, y - 0.28, z + 0.05], [0.4 * x, 0.2, 0.07]) for side in SIDES if chance(0.8)]
    return [*frame, cushion([0, 0, z - 0.1], [x, y, 0.13]), head, *pillows, *[foot] * chance(0.5)]


def bench():
    x, y = between(0.7, 1), between(0.2, 0.26)
    back = [box((-x, x), (y - 0.03, y), (0.6, between(0.75, 0.9))), *sides(x, 0.05, (y - 0.04, y), (0.4, 0.7))]
    return [slab(x, y, 0.42, 0.46), *legs(x, y, 0.42, 0.05), *back]


def bookshelf():
    x, y, z = between(0.3, 0.7), between(0.13, 0.2), between(1.1, 2)
    shelves = [slab(x, y, level, level + 0.025) for level in np.linspace(0.04, z, random.integers(4, 7))]
    return [*shelves, *sides(x, 0.025, (-y, y), (0, z)), *[box((-x, x), (y - 0.01, y), (0, z))] * chance(0.7)]


def chair():
    x, seat, top = between(0.2, 0.28), between(0.4, 0.48), between(0.8, 1.05)
    back = box((-x, x), (x - 0.03, x), (seat if chance(0.5) else top - 0.25, top))
    posts = sides(x, 0.035, (x - 0.035, x), (seat, top))
    arms = sides(x, 0.04, (-x, x), (seat + 0.2, seat + 0.23)) + sides(x, 0.04, (-x, 0.04 - x), (seat, seat + 0.2))
    return [slab(x, x, seat, seat + between(0.025, 0.06)), *legs(x, x, seat, 0.035), back, *posts, *arms * chance(0.4)]


def desk():
    x, y, z = between(0.6, 0.9), between(0.28, 0.4), between(0.7, 0.78)
    ends = box((x - 0.42, x), (-y, y), (0, z)), box((-x, (0.42 if chance(0.4) else 0.04) - x), (-y, y), (0, z))
    return [slab(x, y, z, z + between(0.025, 0.06)), *ends, box((-x, x), (y - 0.02, y), (between(0, 0.45), z))]


def dresser():
    x, y = between(0.42, 0.75), between(0.22, 0.27)
    return drawers(x, y, between(0.03, 0.12), between(0.8, 1.15), random.integers(3, 6))


def monitor():
    x, z = between(0.2, 0.35), between(0.06, 0.14)
    screen = box((-x, x), (-0.01, between(0.01, 0.04)), (z, z + x * between(1.15, 1.55)))
    foot = disc(between(0.09, 0.13), 0, 0.015) if chance(0.5) else slab(0.12, 0.09, 0, 0.015)
    return [screen, box((-0.03, 0.03), (0.02, 0.05), (0, z + 0.12)), foot]


def night_stand():
    x, y = between(0.2, 0.3), between(0.18, 0.24)
    return drawers(x, y, between(0.03, 0.3), between(0.5, 0.65), random.integers(1, 3))


def sofa():
    x, y, arm, seats = between(0.75, 1.2), between(0.4, 0.5), between(0.12, 0.25), random.integers(2, 4)
    parts = [slab(x, y, 0.05, 0.3), box((-x, x), (y - 0.18, y), (0.05, between(0.7, 0.9))), *legs(x, y, 0.05, 0.06)]
    half = (x - arm) / seats
    for middle in arm - x + half * np.arange(1, 2 * seats, 2):
        parts.append(cushion([middle, -0.08, 0.37], [half, y - 0.08, 0.09]))
        parts.append(cushion([middle, y - 0.24, 0.63], [half, 0.09, 0.22]))
    return parts + sides(x, arm, (-y, y), (0.05, between(0.55, 0.7)))


def stool():
    x, z = between(0.12, 0.16), between(0.55, 0.8)
    rungs = [box((-x, x), (side * x, side * (x - 0.02)), (0.2, 0.225)) for side in SIDES]
    return [disc(1.5 * x, z, z + 0.04), *legs(x, x, z, 0.03), *rungs, *sides(x, 0.02, (-x, x), (0.25, 0.275))]


def table():
    x, y, z = between(0.5, 1), between(0.35, 0.55), between(0.45, 0.8)
    thickness, inset = between(0.025, 0.06), between(0, 0.08)
    if chance(0.25):
        return [disc(1.2 * y, z, z + thickness), disc(thickness, 0, z), disc(0.6 * y, 0, 0.03)]
    return [slab(x, y, z, z + thickness), *legs(x - inset, y - inset, z, 1.4 * thickness)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=5, help="of each class")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    random.bit_generator.state = np.random.default_rng(args.seed).bit_generator.state
    for make in bathtub, bed, bench, bookshelf, chair, desk, dresser, monitor, night_stand, sofa, stool, table:
        (folder := args.out / make.__name__).mkdir(parents=True, exist_ok=True)
        for number in range(args.count):
            turn = trimesh.transformations.rotation_matrix(random.integers(4) * np.pi / 2, [0, 0, 1])
            trimesh.util.concatenate(make()).apply_transform(turn).export(folder / f"{number}.off")


if __name__ == "__main__":
    main()
