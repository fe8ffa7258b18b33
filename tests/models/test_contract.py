"""What every network must do."""

import contextlib
import copy

import pytest
import safetensors.torch
import torch
from models.variants import TASKS, VARIANTS, clouds, every_variant, make, settled

from pointweave import PointweaveError, create_model, ops
from pointweave.models import NETWORKS, check_options


def assert_nearly_all_close(a, b):
    """Rounding can swap two almost equally near neighbours, so go by the median."""
    assert (a - b).abs().median() < 1e-4 * b.std()


@every_variant
def test_shapes_and_gradients(variant, task):
    network = make(variant, task, in_channels=7)
    for points in 1, 19, 131:
        network.zero_grad()
        logits = network(clouds(3, points, 7))
        assert logits.shape == ((3, 5) if task == "classification" else (3, points, 5))
        logits.square().sum().backward()
        assert all(p.grad.isfinite().all() for p in network.parameters())
    assert all(p.grad.any() for p in network.parameters())


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", NETWORKS)
def test_more_points_than_any_level_has(name, task):
    with torch.no_grad():
        logits = make(name, task).eval()(clouds(1, 2048, 3))
    assert logits.shape == ((1, 5) if task == "classification" else (1, 2048, 5))
    assert logits.isfinite().all()


@every_variant
@torch.no_grad()
def test_point_order_batch_and_back_end_do_not_matter(variant, task):
    network, batch, order = settled(variant, task), clouds(5, 70), torch.randperm(70)
    logits = network(batch)
    assert_nearly_all_close(network(batch[:, order]), logits if task == "classification" else logits[:, order])
    assert_nearly_all_close(network(batch[3:4]), logits[3:4])
    assert_nearly_all_close(copy.deepcopy(network).double()(batch.double()), logits)
    assert torch.equal(network(batch), logits)


@every_variant
@torch.no_grad()
def test_features_describe_the_cloud_and_follow_its_points(variant, task):
    network, batch, order = settled(variant, task), clouds(2, 70), torch.randperm(70)
    (shape, points), shuffled = network.features(batch), network.features(batch[:, order])
    assert (shape.shape[:-1], points.shape[:-1]) == ((2,), (2, 70))
    assert not torch.allclose(shape[0], shape[1])
    assert (points - points[:, order]).abs().mean() > 0.02 * points.std()
    assert_nearly_all_close(shuffled.shape, shape)
    assert (shuffled.points - points[:, order]).abs().mean() < 1e-3 * points.std()


@every_variant
@torch.no_grad()
def test_saved_state_restores_the_network(variant, task):
    network, other, batch = settled(variant, task), make(variant, task, in_channels=4).eval(), clouds(2, 40)
    other.load_state_dict(safetensors.torch.load(safetensors.torch.save(network.state_dict())))
    assert torch.equal(other(batch), network(batch))


@every_variant
def test_equal_points_and_large_values_stay_finite(variant, task):
    network = make(variant, task)
    for batch in torch.ones(2, 40, 3), torch.randn(2, 40, 3) * 1e4:
        with torch.autocast("cpu"):
            logits = network(batch)
        logits.sum().backward()
        assert all(x.isfinite().all() for x in (logits, *(p.grad for p in network.parameters())))


@every_variant
def test_nothing_is_tied_to_the_cpu(variant, task, monkeypatch):
    """Torch refuses to mix its meta device with the CPU, as it does a GPU. It has no autocast, though."""
    monkeypatch.setattr(torch, "autocast", lambda *args, **options: contextlib.nullcontext())
    network = make(variant, task).to("meta")
    network(torch.empty(2, 12, 3, device="meta")).sum().backward()
    assert all(p.grad.is_meta for p in network.parameters())


@pytest.mark.parametrize("variant", VARIANTS)
def test_segmenter_uses_its_category(variant):
    network, batch = make(variant, "segmentation", num_categories=3).eval(), clouds(1, 40, 3)
    assert not torch.allclose(network(batch, torch.tensor([0])), network(batch, torch.tensor([2])))
    with pytest.raises(ValueError, match="category"):
        network(batch)


@pytest.mark.parametrize("task", TASKS)
def test_ctnet_predicts_with_the_sum_of_two_heads(task):
    network, batch = make("ctnet", task).eval(), clouds(2, 40, 3)
    local, global_ = network.heads(batch).logits
    assert torch.equal(network(batch), local + global_)


@pytest.mark.parametrize(("task", "layer", "size"), [(TASKS[0], "align_first", 64), (TASKS[1], "align_third", 128)])
def test_pointnet_is_penalised_for_a_transform_that_is_no_rotation(task, layer, size):
    network = make("pointnet", task)
    change = network.get_submodule(layer).change
    change.weight.data.zero_()
    assert network.heads(clouds(2, 9, 3)).penalty == 0
    change.bias.data = torch.eye(size).flatten()  # A = 2 I, so A A^T - I = 3 I.
    assert network.heads(clouds(2, 9, 3)).penalty.item() == pytest.approx(0.001 * 9 * size)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("resnet", {}, "ctnet, tcenet, pointnet, pointnet2, dgcnn, pct"),
        ("ctnet", {"pooling": "max"}, "it has branches, neighbours, width"),
        ("pointnet", {"neighbours": 8}, "it has none"),
        ("tcenet", {"encoder": "none"}, "channel, graph, pointwise, channelwise"),
        *(("ctnet", {"width": bad}, "whole number from 1 to 4096") for bad in (0, 10**9, 64.0, "64", True, None)),
    ],
)
def test_bad_options_are_refused_with_the_choices(name, options, message):
    with pytest.raises(PointweaveError, match=message):
        check_options(name, options)
    with pytest.raises(PointweaveError, match=message):
        create_model(name, "segmentation", num_classes=2, **options)


def test_unknown_tasks_and_a_classifiers_categories_are_refused():
    with pytest.raises(PointweaveError, match="only for classification, segmentation"):
        create_model("dgcnn", "detection", num_classes=2)
    with pytest.raises(PointweaveError, match="for a segmenter"):
        create_model("dgcnn", num_classes=2, num_categories=3)


def test_tcenet_segmenter_fuses_its_levels_as_one_dense_layer_would():
    network, points = create_model("tcenet", "segmentation", num_classes=5).double(), torch.randn(2, 64, 3).double()
    fine, *coarse, shape = (
        torch.randn(2, *size).double() for size in [(64, 128), (16, 128), (4, 256), (2, 512), (1, 1024)]
    )
    spread = [ops.interpolate(x, points[:, : x.shape[1]], points) for x in coarse]
    plain = network.fuse(torch.cat([fine, *spread, shape.expand(-1, 64, -1)], -1))
    torch.testing.assert_close(network._fuse(points, fine, coarse, shape), plain)
