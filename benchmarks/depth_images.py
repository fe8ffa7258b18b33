"""How a classifier does on depth images of meshes: ten views of each, alone and on a floor, and whole shapes.

The camera casts rays at the triangles. It shares no code with the imitation of scans in training.
"""

import argparse
from pathlib import Path

import numba
import numpy as np
from timing import header, row

import pointweave as pw
from pointweave.io import sample_surface

VIEWS, PIXELS, HALF_WIDTH = 10, 160, 0.55  # The picture's half width is a tangent.
NOISE = 0.005  # Of depth, in the object's radii.
SIZES = 4096, 256, 128  # Of random samples from all over the surface.


@numba.njit(cache=True)
def cast(triangles):
    """The depth at each pixel, of triangles (F, 3, 3) that lie in front of a camera which looks along Z."""
    depths = np.full((PIXELS, PIXELS), np.inf)
    for corners in triangles:
        u = (corners[:, 0] / corners[:, 2] / HALF_WIDTH + 1) * (PIXELS - 1) / 2
        v = (corners[:, 1] / corners[:, 2] / HALF_WIDTH + 1) * (PIXELS - 1) / 2
        area = (u[1] - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (v[1] - v[0])
        if abs(area) < 1e-12:
            continue
        for i in range(max(int(np.ceil(u.min())), 0), min(int(u.max()) + 1, PIXELS)):
            for j in range(max(int(np.ceil(v.min())), 0), min(int(v.max()) + 1, PIXELS)):
                b = ((i - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (j - v[0])) / area
                c = ((u[1] - u[0]) * (j - v[0]) - (i - u[0]) * (v[1] - v[0])) / area
                if min(b, c, 1 - b - c) >= 0:
                    depth = 1 / ((1 - b - c) / corners[0, 2] + b / corners[1, 2] + c / corners[2, 2])
                    depths[i, j] = min(depths[i, j], depth)
    return depths


def photograph(triangles, random):
    """The points that a camera sees from a random place above the floor, in the object's own frame."""
    heading, elevation = random.uniform(0, 2 * np.pi), np.radians(random.uniform(15, 50))
    place = np.array([np.cos(heading) * np.cos(elevation), np.sin(heading) * np.cos(elevation), np.sin(elevation)])
    right = np.array([-np.sin(heading), np.cos(heading), 0])
    camera, place = np.stack([right, np.cross(place, right), -place], 1), 3 * place
    depths = cast((triangles - place) @ camera)
    pixels = np.argwhere(np.isfinite(depths))
    rays = np.c_[(2 * pixels / (PIXELS - 1) - 1) * HALF_WIDTH, np.ones(len(pixels))]
    return rays * random.normal(depths[*pixels.T], NOISE)[:, None] @ camera.T + place


def with_floor(triangles, random):
    """As in a loose box around the object: it reaches a tenth to a half of a radius past each side."""
    low, high = triangles.min((0, 1)), triangles.max((0, 1))
    (x0, y0), (x1, y1) = low[:2] - random.uniform(0.1, 0.5, 2), high[:2] + random.uniform(0.1, 0.5, 2)
    corners = np.c_[[x0, x1, x1, x0], [y0, y0, y1, y1], np.full(4, low[2])]
    return np.concatenate([triangles, corners[[[0, 1, 2], [0, 2, 3]]]])


def forms_of(mesh, random):
    points = mesh.points - (mesh.points.min(0) + mesh.points.max(0)) / 2
    triangles = (points / np.linalg.norm(points, axis=1).max())[mesh.faces]
    surface = sample_surface(mesh, 50_000).points
    return {
        "The whole mesh": [mesh],
        **{f"{size:,} points": [random.choice(surface, size, replace=False) for _ in range(VIEWS)] for size in SIZES},
        "One side": [photograph(triangles, random) for _ in range(VIEWS)],
        "One side, with floor": [photograph(with_floor(triangles, random), random) for _ in range(VIEWS)],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("meshes", type=Path, help="a folder of .off files for each class, Z up")
    args = parser.parse_args()
    model, random = pw.load(args.model), np.random.default_rng(0)
    answers = {}
    for file in sorted(args.meshes.glob("*/*.off")):
        for name, clouds in forms_of(pw.read(file), random).items():
            answers.setdefault(name, []).extend((one, file.parent.name) for one in model.predict(clouds))
    header("Given as", "Right", "Unfamiliar", "Of")
    for name, own in answers.items():
        row(name, sum(one.label == truth for one, truth in own), sum(bool(one.unfamiliar) for one, _ in own), len(own))


if __name__ == "__main__":
    main()
