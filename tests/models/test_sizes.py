"""Parameters against the published figures, and multiply-adds against sums worked by hand."""

import pytest
import torch

from pointweave import create_model
from pointweave.models import count_flops


def millions(name, task, **settings):
    with torch.device("meta"):
        return sum(p.numel() for p in create_model(name, task, **settings).parameters()) / 1e6


@pytest.mark.parametrize(("width", "published"), [(64, 2.28), (128, 2.65), (256, 3.91), (512, 8.47), (1024, 25.75)])
def test_ctnet_has_the_sizes_of_its_table_5(width, published):
    assert millions("ctnet", "classification", num_classes=40, width=width) == pytest.approx(published, rel=0.02)


@pytest.mark.parametrize(
    ("name", "published"), {"tcenet": 1.87, "pointnet": 3.47, "pointnet2": 1.48, "dgcnn": 1.81, "pct": 2.88}.items()
)
def test_classifier_has_its_published_size(name, published):
    assert millions(name, "classification", num_classes=40) == pytest.approx(published, rel=0.03)


@pytest.mark.parametrize(
    ("name", "published"), {"pointnet": 8.34, "pointnet2": 1.41, "dgcnn": 1.46, "pct": 2.45}.items()
)
def test_segmenter_has_its_published_size(name, published):
    assert millions(name, "segmentation", num_classes=50, num_categories=16) == pytest.approx(published, rel=0.03)


def test_dgcnn_multiplies_once_a_point_and_not_once_an_edge():
    network, points = create_model("dgcnn", num_classes=40), 100
    layers = sum(2 * a * b + points * a for a, b in [(3, 64), (64, 64), (64, 128), (128, 256)])  # With the search.
    assert count_flops(network, points) == points * (layers + 512 * 1024) + 2048 * 512 + 512 * 256 + 256 * 40
    assert network.training and network.embed.linear.weight.dtype == torch.float32


def test_attention_is_counted_in_a_segmenter_with_categories_and_more_channels():
    network, points = create_model("pct", "segmentation", num_classes=50, in_channels=6, num_categories=16), 100
    attention = 128 * (32 + 128 + 128) + points * (32 + 128)
    each = 6 * 128 + 128 * 128 + 4 * attention + 512 * 1024 + 1024 * 512 + 512 * 256 + 256 * 50
    assert count_flops(network, points) == points * each + (2048 + 64) * 512
