"""The Triton kernels and fused attention against their references."""

from copy import deepcopy

import pytest
import torch
from ops.cases import (
    ARGUMENTS,
    CLOUDS,
    assert_nearest,
    edges,
    errors,
    padded,
    pooling,
    results_of,
    run,
    unequal_results,
    weight,
)
from torch.nn.attention import SDPBackend, sdpa_kernel

from pointweave import ops
from pointweave.layers import ChannelEncoder, sample_first
from pointweave.ops import fused_attention, reference, search

cuda = pytest.importorskip("pointweave.ops.cuda", exc_type=ModuleNotFoundError)


def sizes(small, large):
    """The interpreter is too slow for the large ones."""
    return small + large if torch.cuda.is_available() else small


@pytest.fixture(autouse=True)
def _always_triton(monkeypatch):
    for module in ops, search:
        monkeypatch.setattr(module, "backend_for", lambda x, **_: cuda)


@pytest.mark.parametrize(
    ("size", "count"), sizes([(1, 1), (19, 19), (300, 12)], [(1024, 512), (16_384, 99), (16_385, 9)])
)
@pytest.mark.parametrize("kind", CLOUDS)
def test_sampling_equals_reference(kind, size, count, device):
    points = CLOUDS[kind](size)
    picks = ops.farthest_point_sample(points.to(device), count)
    assert torch.equal(picks.cpu(), reference.farthest_point_sample(points, count))


@pytest.mark.parametrize(("size", "k"), sizes([(1, 3), (270, 5)], [(1024, 32), (777, 128), (9001, 20)]))
@pytest.mark.parametrize("kind", CLOUDS)
def test_neighbours_in_space_are_the_nearest(kind, size, k, device):
    support = CLOUDS[kind](size).to(device)
    assert_nearest(torch.cat([support[:, ::40], support[:, :3] + 0.3], 1), support, k, 0)


@pytest.mark.parametrize(("size", "width", "k"), sizes([(19, 1, 20), (270, 37, 33), (140, 6, 130)], [(1024, 128, 20)]))
def test_neighbours_in_feature_space_are_the_nearest(size, width, k, device):
    support = torch.randn(2, size, width, device=device) + 100
    support[:, size // 2 :] = support[:, : size - size // 2].clone()
    with torch.autocast(device):
        assert_nearest(support[:, ::30], support, k, 1e-5 * width)


def test_the_lowest_index_wins_a_tie_between_neighbours(device):
    support = torch.randint(3, (2, 600, 3), device=device).float()
    distances = (support[:, :5, None] - support[:, None]).square().sum(3)
    assert torch.equal(ops.knn(support[:, :5], support, 40), distances.argsort(stable=True)[..., :40])


@pytest.mark.filterwarnings("ignore:invalid value")  # The interpreter's NumPy.
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_points_that_are_not_finite_still_give_valid_indices(bad, device):
    points = torch.randn(2, 8, 3, device=device)
    points[0, ::3, 1] = points[1] = bad
    for indices in ops.knn(points, points, 8), ops.farthest_point_sample(points, 8):
        assert (indices.sort().values.cpu() == torch.arange(8)).all()


def test_unequal_clouds_give_what_they_give_on_a_cpu(device):
    points, lengths = padded([40, 0, 2, 17])
    found = unequal_results(points.to(device), lengths.to(device))
    torch.testing.assert_close(found, unequal_results(points, lengths), check_device=False)
    assert (found[0] >= 0).sum(1).tolist() == [6, 0, 2, 6]


def test_the_grid_gives_the_bits_that_it_gives_on_a_cpu(device):
    points = (torch.randn(2, 500, 3, dtype=torch.float64) + 5e6).round(decimals=1)  # On the voxels' faces.
    found, wanted = ops.grid_subsample(points.to(device), 0.1), reference.grid_subsample(points, 0.1)
    assert torch.equal(found.indices.cpu(), wanted.indices)
    assert torch.equal(found.points.cpu(), wanted.points[:, : found.points.shape[1]])


@pytest.mark.parametrize("measure", [True, False])
@pytest.mark.parametrize("size", sizes([(1, 1, 1), (2, 7, 5), (3, 21, 70)], [(8, 1024, 256)]))
def test_pooling_equals_reference(size, measure, device):
    graph = edges(*size)
    # In eighths, so that float32 and float64 agree on every maximum, and neighbours often tie.
    graph = graph._replace(neighbour=(graph.neighbour * 8).round() / 8, centre=(graph.centre * 8).round() / 8 + 100)
    arguments = graph, pooling(size[2])._replace(measure=measure)
    wanted = run(reference.pool_edges, arguments, torch.float64)
    assert max(errors(run(ops.pool_edges, arguments, torch.float32, device), wanted)) < 2e-5


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_pooling_takes_half_precision(dtype, device):
    neighbour, centre, indices = edges(2, 7, 5)
    arguments = ops.Edges(neighbour.to(dtype), centre.to(dtype), indices), pooling(5)
    wanted = run(reference.pool_edges, arguments, torch.float64)
    assert max(errors(run(ops.pool_edges, arguments, dtype, device), wanted)) < 0.01


@pytest.mark.parametrize("index", [-1, 7])
def test_an_index_out_of_range_gives_nan(index, device):
    graph = edges(2, 7, 5)
    graph.indices[1, 2, 3] = index
    pooled = run(ops.pool_edges, (graph, pooling(5)), torch.float32, device)[0]
    assert pooled.isnan().any(2).nonzero().tolist() == [[1, 2]]


@pytest.mark.parametrize("size", sizes([(2, 7, 5), (1, 21, 40)], [(1, 20_000, 32)]))
def test_point_convolution_equals_reference(size, device):
    source, own, indices = edges(*size)
    places = [torch.randn(*features.shape[:2], 3) for features in (source, own)]

    def through(convolve):
        def call(source, own, indices, weight):
            sides = (ops.Placed(x, points.to(x)) for x, points in zip((source, own), places, strict=True))
            return convolve(*sides, indices, weight)

        return call

    arguments = source, own, indices, weight(size[2] + 3, 2 * size[2] + 3)
    wanted = run(through(reference.point_conv), arguments, torch.float64)
    found = errors(run(through(ops.point_conv), arguments, torch.float32, device), wanted)
    assert found[0] < 2e-5
    assert max(found) < (2e-5 if size[1] < 100 else 0.01)


def layer_case(kind, size, device):
    """Our operator, the reference and their arguments. The encoder's kernel takes points that need no gradient."""
    if kind in ("offset", "plain"):
        graph, activation, weight, offset, pooled = ARGUMENTS["pool_edge_layer"](*size)
        arguments = graph, activation, weight, offset if kind == "offset" else None, pooled
        return ops.pool_edge_layer, reference.pool_edge_layer, arguments
    graph, activation, points, *rest = ARGUMENTS["pool_encoded_edges"](*size)

    def at(function, points):
        return lambda graph, activation, *rest: function(graph, activation, points, *rest, kind == "sum")

    functions = at(ops.pool_encoded_edges, points.to(device)), at(reference.pool_encoded_edges, points.double())
    return *functions, (graph, activation, *rest)


@pytest.mark.parametrize("size", sizes([(1, 1, 1), (2, 7, 5), (2, 13, 70)], [(4, 256, 64)]))
@pytest.mark.parametrize("kind", ["offset", "plain", "max", "sum"])
def test_edge_layers_equal_reference(kind, size, device):
    ours, plain, arguments = layer_case(kind, size, device)
    found = errors(run(ours, arguments, torch.float32, device), run(plain, arguments, torch.float64))
    assert max(found[:3]) < 2e-5
    assert max(found) < (2e-5 if size[1] < 100 else 0.01)  # Among many maxima, rounding hands one to another edge.


@pytest.mark.parametrize("kind", ["offset", "max"])
def test_edge_layers_follow_autocast(kind, device):
    ours, plain, arguments = layer_case(kind, (2, 13, 32), device)
    ours = torch.autocast(device, torch.float16)(ours)
    found = errors(run(ours, arguments, torch.float32, device), run(plain, arguments, torch.float64))
    assert 1e-5 < max(found[:3]) < 0.005
    assert max(found) < 0.15


def test_the_encoders_points_get_their_gradient(device):
    arguments = ARGUMENTS["pool_encoded_edges"](2, 7, 5)
    wanted = run(reference.pool_encoded_edges, arguments, torch.float64)
    assert max(errors(run(ops.pool_encoded_edges, arguments, torch.float32, device), wanted)) < 2e-5


@pytest.mark.parametrize("name", ["pool_edges", "pool_rows", "expand_edges", "encode"])
def test_operators_pass_opcheck(name, device):
    def leaf(*shape, dtype=torch.float32):
        return torch.randn(shape, dtype=dtype, device=device, requires_grad=True)

    graph, sign = (leaf(2, 7, 5), leaf(2, 4, 5), edges(2, 7, 5).indices.to(device)), pooling(5).sign.to(device)
    rows, values = (leaf(2, 4, 7, width, dtype=torch.float16) for width in (5, 30))
    arguments = {
        "pool_edges": (*graph, sign, False),
        "pool_rows": (rows, graph[1], sign, True),
        "expand_edges": (*graph, 0.2, torch.float16),
        "encode": (rows, values, leaf(2, 4, 7, 6).detach(), False),
    }
    torch.library.opcheck(getattr(torch.ops.pointweave, f"triton_{name}").default, arguments[name])


def test_the_kernels_compile_into_one_graph(device):
    def through(layer):
        return lambda points: layer(points, ops.take(points, sample_first(points)))

    layer, points = ChannelEncoder(3, 8, 4).to(device), torch.randn(2, 8, 3, device=device)
    twin = deepcopy(layer)
    found = results_of(twin, torch.compile(through(twin), fullgraph=True, backend="aot_eager"), points)
    assert max(errors(found, results_of(layer, through(layer), points))) < 1e-5


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05), (torch.float16, 0.01)])
@pytest.mark.parametrize("size", sizes([(2, 50, 16)], [(2, 1100, 64)]))
def test_attention_runs_fused_and_equals_reference(size, dtype, tolerance, device):
    arguments = *ARGUMENTS["offset_attention"](*size)[:2], *torch.randn(2, *size[:2], 4 * size[2])
    wanted = run(reference.offset_attention, arguments, torch.float64)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]):
        assert max(errors(run(fused_attention.offset_attention, arguments, dtype, device), wanted)) < tolerance
