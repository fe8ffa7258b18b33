"""Views that imitate sparse files and scans."""

import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import trimesh

from pointweave import ops
from pointweave.config import Preprocessing, Recipe, Resolved
from pointweave.sampling.density import draw_rows
from pointweave.sampling.geometry import estimate_normals
from pointweave.sampling.imitation import draw_views
from pointweave.sampling.scanning import Scan, scan
from pointweave.training.job import TrainingJob
from pointweave.training.processes import Processes

RECIPE = Resolved.of(epochs=1, batch_size=2, precision="fp32", dropout=0, growth=1, stretch=1)


def balls(count, size):
    return F.normalize(torch.randn(count, size, 3), dim=-1)


def scanned(shape, **changes):
    how = dict.fromkeys(Scan._fields, 0) | {"steepness": 3} | changes
    how = Scan(**{name: torch.tensor([float(value)]) for name, value in how.items()})
    rows, weights = scan(shape, torch.ones(shape.shape[:2]), how, shape.shape[2] > 3)
    return rows[0].split(shape.shape[1]), (weights[0] > 0).split(shape.shape[1])


@pytest.mark.parametrize("size", [1024, 4096])
def test_a_ball_shows_the_side_that_faces_the_scanner(size):
    (ball, _), (is_seen, around) = scanned(balls(1, size), heading=math.pi / 2, elevation=math.pi / 6)
    facing = ball @ torch.tensor([0, math.cos(math.pi / 6), 0.5])
    assert is_seen[facing > 0.5].all()
    assert is_seen[facing < -0.4].float().mean() < 0.08  # A few show through the gaps between points.
    assert not around.any()


@pytest.mark.parametrize("size", [1024, 4096])
@pytest.mark.parametrize("degrees", [30, 60, 90])
def test_a_board_shows_its_top_and_hides_its_underside(size, degrees):
    board = 1.4 * torch.rand(1, size, 3) - 0.7
    board[..., 2] = 0.02 * board[..., 2].sign()
    _, (is_seen, _) = scanned(board, elevation=math.radians(degrees), steepness=5)
    is_top, is_inner = board[0, :, 2] > 0, board[0, :, :2].abs().amax(1) < 0.6
    assert is_seen[is_top].float().mean() > 0.9
    assert is_seen[~is_top & is_inner].float().mean() < 0.05


def test_padding_hides_nothing():
    shape, weights = balls(1, 10), torch.ones(1, 10)
    how = Scan(*torch.tensor([0, 0.5, 3, 0, 0, 0, 0])[:, None])
    padded = scan(torch.cat([shape, shape + 0.01], 1), F.pad(weights, (0, 10)), how, False)[1]
    assert torch.equal(padded[:, :10], scan(shape, weights, how, False)[1][:, :10])


def test_the_floor_lies_under_the_shape_and_in_its_shadow_is_not_seen():
    (ball, floor), (_, is_seen) = scanned(balls(1, 4096).repeat(1, 1, 2), elevation=math.pi / 2, floor=0.5)
    torch.testing.assert_close(floor[:, 2], ball[:, 2].min().expand(4096))
    torch.testing.assert_close(floor[:, 3:], torch.tensor([0.0, 0, 1]).expand(4096, 3))
    distances = floor[:, :2].norm(dim=1)
    assert is_seen[distances < 0.8].float().mean() < 0.08
    assert is_seen[(distances > 1.15) & (distances < 1.25)].float().mean() > 0.9


def test_a_wall_stands_behind_noise_runs_along_the_rays_and_a_cut_is_a_plane():
    shape = balls(1, 4096)
    (_, wall), (_, is_seen) = scanned(shape, wall=0.5)
    assert wall[is_seen, 0].mean() < -0.8
    moved = scanned(shape, noise=0.02)[0][0] - shape[0]
    assert moved.std(0).tolist() == pytest.approx([0.02, 0, 0], abs=1e-3)
    assert scanned(shape, steepness=math.inf, cut=0.3)[1][0].float().mean() == pytest.approx(0.7, abs=0.03)


def test_rows_are_drawn_by_weight_and_repeated_evenly():
    rows, sizes = draw_rows(torch.tensor([[3.0, 0, 1, 0]]).expand(4000, 4), torch.tensor([1, 9]).repeat(2000), 6)
    assert sizes.tolist() == [1, 2] * 2000
    assert (rows[::2] == 0).float().mean() == pytest.approx(0.75, abs=0.03)
    assert (rows[1::2].sort().values == torch.tensor([0, 0, 0, 2, 2, 2])).all()


def test_some_views_are_sparse_and_are_as_a_file_of_their_points_would_be():
    settings = Preprocessing.of(points=512, estimate_normals=True)
    subsets = balls(60, 1000).repeat(1, 1, 2)
    views, rows, scales, sizes = draw_views(subsets, torch.full((60,), 900), 512, RECIPE, settings)
    assert rows.max() < 900
    assert [len(own.unique()) for own in rows] == sizes.tolist()
    assert 64 <= sizes.min() < 100
    assert 25 < (sizes == 512).sum() < 50
    sparse = int(sizes.argmin())
    own = views[sparse, : sizes[sparse]]
    torch.testing.assert_close(own[:, 3:], estimate_normals(own[None, :, :3])[0])
    original = subsets[sparse, rows[sparse], :3]
    torch.testing.assert_close(views[sparse, :, :3] * scales[sparse], original - original.mean(0))


@pytest.mark.parametrize("rotation", ["up", "any"])
@pytest.mark.parametrize("size", [1, 5, 700])
def test_scanned_views_are_finite_and_what_is_added_has_no_row(size, rotation):
    recipe = RECIPE.changed(scanned=True, rotation=rotation)
    views, rows, *_ = draw_views(balls(40, 700), torch.full((40,), size), 128, recipe, Preprocessing.of(points=128))
    assert views.isfinite().all()
    assert views.norm(dim=-1).max() < 1.001
    assert rows.max() < size
    assert size < 700 or 5 < (rows < 0).any(1).sum() < 30


@pytest.mark.parametrize(("count", "scans"), [(1, 0), (2, 1), (16, 12)])
def test_three_clouds_in_four_are_scanned(count, scans):
    subsets, recipe = balls(count, 300), RECIPE.changed(scanned=True, thinning=1)
    views, rows, *_ = draw_views(subsets, torch.full((count,), 300), 128, recipe, Preprocessing.of(points=128))
    assert (views != ops.take(subsets, rows)).flatten(1).any(1).sum() == scans


def test_parts_are_learnt_from_scans_whose_floor_has_no_label(shapes):
    asked = Recipe.of(model="pointnet", points=128, scanned=True)
    with TrainingJob(shapes, {}, progress=False).planned(asked, Processes(torch.device("cpu"))) as plan:
        batches = plan.batches()
        first, again = batches.draw(0, 128), batches.draw(0, 128)
    assert torch.equal(first.clouds, again.clouds)
    is_added, heights = first.targets < 0, first.clouds[..., 2] - first.clouds[..., 2].amin(1, keepdim=True)
    assert 0 < is_added.float().mean() < 0.5
    assert heights[is_added].median() < heights[~is_added].median()


def test_inspect_suggests_scanned_for_meshes_only(command, shapes):
    for name in "a", "b":
        Path("meshes", name).mkdir(parents=True)
        trimesh.creation.box([1, 2, ord(name)]).export(f"meshes/{name}/box.stl")
    assert "--scanned" in command("inspect", "meshes")[1]
    assert "--scanned" not in command("inspect", shapes)[1]
