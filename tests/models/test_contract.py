"""What every network must do."""

import contextlib
import copy

import pytest
import torch

from pointweave import PointweaveError, create_model, ops
from pointweave.models import NETWORKS

every_network = pytest.mark.parametrize(
    ("name", "task"), [(name, task) for name in NETWORKS for task in NETWORKS[name]]
)
ABLATIONS = [
    *(("ctnet", {"branches": branches}) for branches in ("convolution", "transformer", "unbridged")),
    *(("tcenet", {"encoder": encoder}) for encoder in ("graph", "pointwise", "channelwise")),
    *(("tcenet", {"pooling": pooling}) for pooling in ("mean", "sum")),
]


@pytest.mark.parametrize("task", ["classification", "segmentation"])
@pytest.mark.parametrize(("name", "options"), ABLATIONS)
def test_every_parameter_of_an_ablation_learns(name, options, task):
    network = create_model(name, task, num_classes=5, **options)
    network(torch.randn(3, 70, 3)).square().sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())


def make(name, task, channels=3):
    """A network whose batch norms have seen data, as untouched ones leave the output nearly constant."""
    network = create_model(name, task, num_classes=5, in_channels=channels)
    with torch.no_grad():
        for _ in range(30):
            network(torch.randn(4, 40, channels))
    return network.eval()


def assert_nearly_all_close(a, b):
    """Rounding can swap two almost equally near neighbours, so go by the median."""
    assert (a - b).abs().median() < 1e-4 * b.std()


@pytest.mark.parametrize(("name", "published"), [("ctnet", 3.91e6), ("tcenet", 1.87e6), ("dgcnn", 1.81e6)])
def test_classifier_has_its_published_size(name, published):
    size = sum(p.numel() for p in create_model(name, num_classes=40).parameters())
    assert size == pytest.approx(published, rel=0.03)


@every_network
@pytest.mark.parametrize("points", [1, 19, 131])
def test_shapes_and_gradients(name, task, points):
    network = create_model(name, task, num_classes=5, in_channels=7)
    logits = network(torch.randn(3, points, 7))
    assert logits.shape == ((3, 5) if task == "classification" else (3, points, 5))
    logits.square().sum().backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())


@every_network
def test_point_order_batch_and_back_end_do_not_matter(name, task):
    network, clouds, order = make(name, task), torch.randn(7, 150, 3), torch.randperm(150)
    with torch.no_grad():
        logits = network(clouds)
        assert_nearly_all_close(network(clouds[:, order]), logits if task == "classification" else logits[:, order])
        assert_nearly_all_close(network(clouds[4:5]), logits[4:5])
        assert_nearly_all_close(copy.deepcopy(network).double()(clouds.double()), logits)
        assert torch.equal(network(clouds), logits)


@every_network
def test_equal_points_and_large_values_stay_finite(name, task):
    network = create_model(name, task, num_classes=5)
    for clouds in torch.ones(2, 64, 3), torch.randn(2, 64, 3) * 1e4:
        with torch.autocast("cpu"):
            logits = network(clouds)
        logits.sum().backward()
        assert all(x.isfinite().all() for x in (logits, *(p.grad for p in network.parameters())))


@pytest.mark.parametrize("name", ["ctnet", "tcenet"])
def test_segmenter_uses_its_category(name):
    network, clouds = create_model(name, "segmentation", num_classes=5, num_categories=3).eval(), torch.randn(1, 40, 3)
    assert not torch.allclose(network(clouds, torch.tensor([0])), network(clouds, torch.tensor([2])))
    with pytest.raises(ValueError, match="category"):
        network(clouds)


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_ctnet_predicts_with_the_sum_of_two_heads(task):
    network, clouds = create_model("ctnet", task, num_classes=5).eval(), torch.randn(2, 40, 3)
    local, global_ = network.heads(clouds).logits
    assert torch.equal(network(clouds), local + global_)


def test_unknown_names_are_refused_with_the_choices():
    with pytest.raises(PointweaveError, match="ctnet, tcenet"):
        create_model("resnet", num_classes=2)
    with pytest.raises(PointweaveError, match="only for classification"):
        create_model("dgcnn", "segmentation", num_classes=2)


@every_network
def test_nothing_is_tied_to_the_cpu(name, task, monkeypatch):
    """Torch refuses to mix its meta device with the CPU, as it does a GPU. It has no autocast, though."""
    monkeypatch.setattr(torch, "autocast", lambda *args, **options: contextlib.nullcontext())
    network = create_model(name, task, num_classes=5).to("meta")
    network(torch.empty(2, 12, 3, device="meta")).sum().backward()
    assert all(p.grad.is_meta for p in network.parameters())


def test_tcenet_segmenter_fuses_its_levels_as_one_dense_layer_would():
    network, points = create_model("tcenet", "segmentation", num_classes=5).double(), torch.randn(2, 64, 3).double()
    fine, *coarse, shape = (
        torch.randn(2, *size).double() for size in [(64, 128), (16, 128), (4, 256), (2, 512), (1, 1024)]
    )
    spread = [ops.interpolate(x, points[:, : x.shape[1]], points) for x in coarse]
    plain = network.fuse(torch.cat([fine, *spread, shape.expand(-1, 64, -1)], -1))
    torch.testing.assert_close(network._fuse(points, fine, coarse, shape), plain)
