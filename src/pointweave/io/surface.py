"""Turning a mesh into points."""

import numpy as np

from pointweave.errors import PointweaveError
from pointweave.io.cloud import Cloud
from pointweave.io.table import unit_rows


def sample_surface(cloud: Cloud, count: int) -> Cloud:
    """Draw `count` points by area from a mesh, the same ones on every call."""
    if cloud.faces is None or not cloud.is_mesh:
        raise PointweaveError("the cloud has no surface to sample")
    random = np.random.default_rng(0)
    directions = cloud.face_normals / np.abs(cloud.face_normals).max()
    areas = np.linalg.norm(directions, axis=1)
    covered = np.cumsum(areas)
    # One draw from each of `count` equal shares of the area leaves fewer bare patches than free draws do.
    shares = (random.permutation(count) + random.random(count)) / count
    face = np.searchsorted(covered, shares * covered[-1])
    corners = cloud.faces[face]
    weights = random.dirichlet(np.ones(3), count)

    def blended(values: np.ndarray) -> np.ndarray:
        return np.einsum("nc,nc...->n...", weights, values[corners])

    normals = directions[face] / areas[face, None]
    if cloud.normals is not None:
        smooth = unit_rows(blended(cloud.normals))
        normals = np.where(smooth.any(axis=1, keepdims=True), smooth, normals)

    labels = None
    if cloud.labels is not None:
        labels = cloud.labels[corners[np.arange(count), weights.argmax(axis=1)]]
    elif cloud.face_labels is not None:
        labels = cloud.face_labels[face]

    return Cloud(
        points=blended(cloud.points),
        normals=normals.astype(np.float32),
        colour=None if cloud.colour is None else blended(cloud.colour).astype(np.float32).clip(0, 1),
        intensity=None if cloud.intensity is None else blended(cloud.intensity),
        labels=labels,
        label_field=cloud.label_field,
        up=cloud.up,
        axes=cloud.axes,
    )
