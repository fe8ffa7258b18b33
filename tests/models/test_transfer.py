"""Starting one network from another's weights."""

import pytest
import torch
from models.variants import TASKS, VARIANTS, clouds, every_variant, make, settled

from pointweave import PointweaveError
from pointweave.models import transfer


def filled(network):
    for values in network.state_dict().values():
        values.fill_(7)
    return network


def copied(network):
    return {name for name, values in network.state_dict().items() if (values == 7).any()}


@every_variant
@torch.no_grad()
def test_new_and_moved_channels_leave_the_features_unchanged(variant, task):
    source, target, batch = settled(variant, task), make(variant, task, 9, in_channels=6).eval(), clouds(2, 40, 6)
    transfer(source, target, [0, 1, 2, None, 3, None])
    wanted = source.double().features(batch[..., [0, 1, 2, 4]].double())
    torch.testing.assert_close(target.double().features(batch.double()), wanted)


@every_variant
def test_all_but_the_logits_and_the_category_is_copied(variant, task):
    settings = {"num_categories": 3} if task == "segmentation" else {}
    target = make(variant, task, **settings)
    transfer(filled(make(variant, task, in_channels=5, **settings)), target, [0, 1, 2])
    assert copied(target) == {name for name in target.state_dict() if "logits" not in name and "category" not in name}


@pytest.mark.parametrize("categories", [(0, 3), (3, 0)])
@pytest.mark.parametrize("name", ["ctnet", "pct"])
@torch.no_grad()
def test_only_one_segmenter_need_have_categories(name, categories):
    source, target = (make(name, "segmentation", num_categories=count).eval() for count in categories)
    transfer(source, target, [0, 1, 2])
    batch, logits = clouds(1, 40, 3), []
    for network, count in zip((source, target), categories, strict=True):
        for key, values in network.state_dict().items():
            if "logits" in key or "category" in key:
                values.fill_("logits" in key)
        logits.append(network(batch, torch.tensor([0]) if count else None))
    torch.testing.assert_close(*logits)


SHARED = {
    "ctnet": ("encoder.",),
    "tcenet": ("layers.0.", "layers.1.", "layers.2.", "layers.3."),
    "pointnet": ("align.", "first."),
    "pointnet2": ("encoder.",),
    "dgcnn": ("layers.0.dense.", "layers.1.dense."),
}


@pytest.mark.parametrize("tasks", [TASKS, TASKS[::-1]])
@pytest.mark.parametrize("variant", [variant for variant in VARIANTS if variant != "pct"])
def test_across_tasks_only_the_shared_layers_are_copied(variant, tasks):
    source, target = (make(variant, task) for task in tasks)
    transfer(filled(source), target, [0, 1, 2])
    assert copied(target) == {name for name in target.state_dict() if name.startswith(SHARED[variant.split()[0]])}


def test_what_cannot_be_transferred_is_refused():
    with pytest.raises(PointweaveError, match="no layer in common"):
        transfer(*(make("pct", task) for task in TASKS), [0, 1, 2])
    source = make("tcenet", TASKS[0])
    for variant in "dgcnn", "tcenet pooling=sum":
        with pytest.raises(PointweaveError, match="cannot start"):
            transfer(source, make(variant, TASKS[0]), [0, 1, 2])
    for channels in [0, 1, 2], [0, 1, 2, 3], [1, 0, 2, None]:
        with pytest.raises(ValueError, match="need 4 channels"):
            transfer(source, make("tcenet", TASKS[0], in_channels=4), channels)
