"""Estimated normals and principal axes, against shapes whose answer is known and against `eigh`."""

import pytest
import torch
import torch.nn.functional as F

from pointweave.config import Preprocessing
from pointweave.sampling.geometry import estimate_normals, principal_turn, turn
from pointweave.sampling.views import to_model_units


def random_rotations(count):
    matrices = torch.linalg.qr(torch.randn(count, 3, 3)).Q
    return matrices * matrices.det()[:, None, None]


def lopsided(count):
    return torch.empty(count, 400, 3).exponential_() * torch.tensor([0.2, 0.1, 0.4])


def test_an_ellipsoids_normals_point_outwards():
    radii = torch.tensor([1, 0.6, 0.4])
    points = F.normalize(torch.randn(2000, 3)) * radii
    agreement = (estimate_normals(points[None])[0] * F.normalize(points / radii**2)).sum(1)
    assert agreement.quantile(0.02) > 0.98


def test_a_flat_face_looks_away_from_the_centre():
    points = torch.rand(2000, 3) - 0.5
    points[:, 2] = points[:, 2].sign() * 0.3
    torch.testing.assert_close(
        estimate_normals(points[None])[0], points * torch.tensor([0, 0, 1 / 0.3]), rtol=0, atol=1e-3
    )


def test_the_axes_are_the_covariances_eigenvectors():
    clouds = lopsided(8) @ random_rotations(8)
    rotations, centred = principal_turn(clouds), clouds - clouds.mean(1, keepdim=True)
    wanted = torch.linalg.eigh(centred.mT @ centred).eigenvectors[..., [1, 0, 2]]
    torch.testing.assert_close((rotations * wanted).sum(1).abs(), torch.ones(8, 3))
    torch.testing.assert_close(rotations.det(), torch.ones(8))


def test_an_aligned_view_is_the_same_however_it_lay_even_under_autocast():
    views = torch.cat([lopsided(8), F.normalize(torch.randn(8, 400, 3), dim=-1), torch.rand(8, 400, 3)], -1)
    settings = Preprocessing(points=400, features="colour", estimate_normals=True, align=True)
    with torch.autocast("cpu"):
        wanted = to_model_units(views, torch.ones(8), settings)
    found = to_model_units(turn(views, random_rotations(8), True), torch.ones(8), settings)
    torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 7, 125])
@pytest.mark.parametrize("extent", [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_a_point_a_line_a_plane_and_a_cube_keep_their_size(extent, count):
    points = torch.cartesian_prod(*[torch.linspace(-0.5, 0.5, 5)] * 3)[:count] * torch.tensor(extent)
    points -= points.mean(0)
    assert estimate_normals(points[None]).norm(dim=-1).max() < 1.001
    torch.testing.assert_close((points @ principal_turn(points[None])[0]).norm(dim=1), points.norm(dim=1))
