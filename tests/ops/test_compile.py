"""The operators under `torch.library` and `torch.compile`, and kept out of exported graphs."""

from collections import Counter
from copy import deepcopy

import pytest
import torch
from models.variants import clouds, make, with_tasks
from ops.cases import ARGUMENTS, errors, padded, results_of, run, unequal_results
from torch._dynamo.testing import AotEagerAndRecordGraphs

from pointweave import ops
from pointweave.layers import EdgeConv
from pointweave.models import NETWORKS
from pointweave.ops import backends
from pointweave.ops.library import OPERATORS

pytestmark = pytest.mark.filterwarnings(
    "ignore:Your compiler for AOTAutograd"
)  # The recording back end, which is torch's.


class Calls(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "namespace", None) == "pointweave":
            self.seen.append((function, args))
        return function(*args, **kwargs or {})


def operators_in(graph):
    return Counter(str(node.target).split(".")[1] for node in graph.nodes if str(node.target).startswith("pointweave."))


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def test_every_operator_passes_opcheck(monkeypatch):
    points = torch.randn(2, 17, 3)
    with monkeypatch.context() as patch, Calls() as calls:
        patch.setattr(torch.compiler, "is_compiling", lambda: True)
        for name, arguments in ARGUMENTS.items():
            run(getattr(ops, name), arguments(2, 17, 5), torch.float32)
        ops.linear(*ARGUMENTS["linear"](2, 17, 5)[:2])
        ops.interpolate(torch.randn(2, 6, 5, requires_grad=True), points[:, :6], points)
        ops.farthest_point_sample(points, 4)
        ops.ball_query(points, points, 1.0, 4, lengths=torch.tensor([17, 3]))
        ops.grid_subsample(points, 1.0)
        placed = ops.Placed(torch.randn(2, 17, 5, requires_grad=True), points)
        ops.point_conv(placed, placed, torch.randint(17, (2, 17, 3)), torch.randn(6, 13, requires_grad=True))
        with torch.no_grad():
            ops.linear(*ARGUMENTS["linear"](2, 17, 5))
    for operator, arguments in calls.seen:
        leaves = [x.detach().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x for x in arguments]
        torch.library.opcheck(operator, tuple(leaves))
    checked = {operator.name().removeprefix("pointweave::") for operator, _ in calls.seen}
    assert checked == {name for name in OPERATORS if not name.startswith("triton_")}  # tests/gpu checks those.


@with_tasks(NETWORKS, quick=["ctnet"])
def test_networks_compile_whole_to_the_kernels_and_equal_eager(variant, task):
    network, batch, backend = make(variant, task), clouds(4, 40, 3), AotEagerAndRecordGraphs()
    twin = deepcopy(network)
    found = results_of(twin, torch.compile(twin, fullgraph=True, backend=backend), batch)
    assert max(errors(found, results_of(network, network, batch))) < 1e-5
    training, inference = (operators_in(module.graph) for module in backend.fw_graphs)
    assert training["linear"] and inference["linear"] + inference["activated_linear"]
    assert operators_in(backend.bw_graphs[0].graph)["linear_backward"]


@pytest.mark.parametrize("setting", ["auto", "reference"])
def test_sampling_is_one_step_of_a_graph(setting, monkeypatch):
    monkeypatch.setattr(backends, "SETTING", setting)
    points, backend = torch.randn(2, 200, 3), AotEagerAndRecordGraphs()
    picks = torch.compile(ops.farthest_point_sample, fullgraph=True, backend=backend)(points, 100)
    assert torch.equal(picks, ops.farthest_point_sample(points, 100))
    assert len(backend.fw_graphs[0].graph.nodes) < 10


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_graph_holds_none_of_our_operators(strict):
    layer, x = EdgeConv(3, 8, 4).eval(), torch.randn(2, 20, 3)
    program = torch.export.export(layer, (x,), strict=strict)
    assert not operators_in(program.graph)
    torch.testing.assert_close(program.module()(x), layer(x))


def test_unequal_clouds_compile_whole_and_export():
    class Unequal(torch.nn.Module):
        def forward(self, points, lengths):
            return unequal_results(points, lengths)

    compiled = torch.compile(Unequal(), fullgraph=True, backend="aot_eager")
    program = torch.export.export(Unequal(), padded([20, 9, 9]))
    assert not operators_in(program.graph)
    inputs = padded([2, 20, 11])
    for call in compiled, program.module():
        torch.testing.assert_close(call(*inputs), unequal_results(*inputs))


def test_the_grid_runs_in_compiled_code():
    def pool(points):
        return ops.pool_voxels(points, ops.grid_subsample(points, 1.0))

    points = torch.randn(2, 50, 3)
    torch.testing.assert_close(torch.compile(pool, backend="aot_eager")(points), ops.grid_subsample(points, 1.0).points)
