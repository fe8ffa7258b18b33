"""Telling that two clouds are of one object, though it was turned, jittered or scanned again.

A cloud's signature is how its points are spread over shells and spherical harmonics, in a form that no turn changes
(after Kazhdan et al. 2003). Two scans of one object differ in it only as much as chance makes two samples differ.
"""

import math
from functools import cache

import torch
from torch import Tensor

from pointweave import ops

RESCANNED, JITTERED = 1.7, 0.45  # The distances, in units of chance, under which nearly all such copies lie.
UNLIKE = 2.6  # Hardly any lie beyond this.

_POINTS, _DEGREES, _PARTS = 2048, 11, 8
_SHELLS, _THICKNESS = torch.linspace(0.2, 1.7, 7), 0.13  # In root-mean-square radii.
_NEAREST, _STRIP = 16, 1024


@cache
def _recurrence(degree: int) -> tuple[Tensor, Tensor]:
    """Schmidt's associated Legendre functions of one degree, from those of the two degrees before."""
    orders = torch.arange(degree)[:, None]
    scale = (degree**2 - orders**2) ** -0.5
    return (2 * degree - 1) * scale, ((degree - 1) ** 2 - orders**2) ** 0.5 * scale


def _harmonics(directions: Tensor) -> list[Tensor]:
    """For each degree, the harmonics (degree + 1, 2, N) of unit vectors (N, 3): the cosine and sine of each order."""
    x, y, z = directions.T
    zero = torch.zeros(1, 2, len(z))
    found = [zero[:0], torch.stack([torch.ones_like(z), torch.zeros_like(z)])[None]]
    for degree in range(1, _DEGREES):
        rising, falling = (factor[..., None] for factor in _recurrence(degree))
        lower = rising * z * found[-1] - falling * torch.cat([found[-2], zero])
        cosine, sine = found[-1][-1] * (math.sqrt(1 - 0.5 / degree) if degree > 1 else 1)
        found.append(torch.cat([lower, torch.stack([cosine * x - sine * y, cosine * y + sine * x])[None]]))
    return found[1:]


def _spectra(clouds: Tensor) -> Tensor:
    """Of several clouds (B, N, 3)."""
    points = clouds - clouds.mean(1, keepdim=True)
    radii = points.norm(dim=2, keepdim=True).clamp_min(1e-9)
    directions, radii = points / radii, radii / radii.square().mean(1, keepdim=True).sqrt()
    weights = ((radii - _SHELLS) / _THICKNESS).square().mul(-0.5).exp() * radii.clamp_max(1) / points.shape[1]
    by_cloud = (
        harmonics.flatten(0, 1).unflatten(1, points.shape[:2]) for harmonics in _harmonics(directions.flatten(0, 1))
    )
    spectra = [harmonics.transpose(0, 1) @ weights for harmonics in by_cloud]
    values, vectors = torch.linalg.eigh(torch.stack([spectrum.mT @ spectrum for spectrum in spectra], 1))
    return (vectors * values.clamp_min(0).sqrt()[..., None, :] @ vectors.mT).flatten(1)


@ops.giving_way()
def signature(subset: Tensor) -> Tensor:
    """Of a subset's points (P, 3). The first value is the variance of chance, as parts of the subset show it."""
    points = subset[:_POINTS]
    parts = points[torch.arange(max(len(points) // _PARTS, 1) * _PARTS) % len(points)].view(_PARTS, -1, 3)
    chance = _spectra(parts).var(0).sum() / _PARTS
    return torch.cat([chance.clamp_min(1e-9)[None], _spectra(points[None])[0]])


def near_pairs(signatures: Tensor) -> list[tuple[float, int, int]]:
    """The distance and the places of each cloud and its nearest few, where they may be of one object."""
    chance = signatures[:, 0]
    shapes = signatures[:, 1:] - signatures[:, 1:].mean(0)
    pairs: list[tuple[float, int, int]] = []
    for rows in torch.arange(len(shapes)).split(_STRIP):
        distances = torch.cdist(shapes[rows], shapes) / (chance[rows, None] + chance).sqrt()
        nearest, others = distances.topk(min(_NEAREST + 1, len(shapes)), largest=False)
        near = (nearest < UNLIKE) & (others != rows[:, None])
        firsts = rows[:, None].expand_as(others)
        pairs += zip(nearest[near].tolist(), firsts[near].tolist(), others[near].tolist(), strict=True)
    return pairs
