"""Scores and losses against cases worked by hand."""

import math

import pytest
import torch

from pointweave.config import Vocabulary
from pointweave.tasks.metrics import classification_scores, tally
from pointweave.tasks.parts import Segmentation


def shape(truth, predicted, category=None):
    return tally(torch.tensor(truth), torch.tensor(predicted), torch.ones_like(torch.tensor(truth)) * 0.9, category)


def test_accuracy_and_its_mean_over_the_classes_present():
    scores = classification_scores([shape(a, b) for a, b in [(0, 0), (0, 0), (0, 2), (1, 0)]], "abc")
    assert (scores["count"], scores["accuracy"]) == (4, 0.5)
    assert scores["class_accuracy"] == {"a": 2 / 3, "b": 0}
    assert scores["mean_class_accuracy"] == pytest.approx(1 / 3)


def segmentation_scores(shapes, names, categories, **rule):
    return Segmentation(Vocabulary(labels=tuple(names), names=tuple(names), categories=categories), **rule).score(
        shapes
    )


@pytest.mark.parametrize(("shapenetpart", "miou"), [(False, 0.5833), (True, 0.7222)])
def test_a_part_absent_from_truth_and_prediction_scores_one_only_by_shapenetparts_rule(shapenetpart, miou):
    scores = segmentation_scores([shape([0, 0, 1, 1], [0, 1, 1, 1])], "abc", {}, scores_absent_parts=shapenetpart)
    assert scores["instance_miou"] == pytest.approx(miou, abs=1e-4)


def test_intervals_are_wilsons_for_shares_and_students_for_means():
    assert classification_scores([shape(0, 0)] * 10, "a")["accuracy_interval"] == pytest.approx([0.7225, 1], abs=1e-4)
    shapes = [shape([0, 0], [0, 0])] * 5 + [shape([0, 0], [1, 1])] * 5
    assert segmentation_scores(shapes, "ab", {})["instance_miou_interval"] == pytest.approx([0.123, 0.877], abs=1e-3)


def test_instance_miou_averages_shapes_and_class_miou_categories():
    shapes = [shape([0, 1], [0, 1], "x"), shape([0, 1], [1, 0], "x"), shape([2, 2, -1], [2, 2, 3], "y")]
    scores = segmentation_scores(shapes, "abcd", {"x": (0, 1), "y": (2, 3)})
    assert (scores["instance_miou"], scores["class_miou"]) == pytest.approx((2 / 3, 0.75))
    assert scores["accuracy"] == pytest.approx(4 / 6)


def test_a_part_that_the_model_never_saw_is_a_miss():
    assert segmentation_scores([shape([0, 5], [0, 0])], "a", {})["instance_miou"] == 0.25


def test_loss_is_cross_entropy_among_the_categorys_parts_on_labelled_points():
    task = Segmentation(Vocabulary(labels=(0, 1, 2), names=("a", "b", "c"), categories={"x": (0, 2), "y": (1,)}))
    logits, target = torch.randn(1, 4, 3, requires_grad=True), torch.tensor([[2, -1, 0, 0]])
    loss = task.loss(logits, target, torch.tensor([0]), 0.2)
    wanted = torch.nn.functional.cross_entropy(logits[0, :, ::2], target[0] // 2, ignore_index=-1, label_smoothing=0.2)
    assert math.isclose(loss.item(), wanted.item(), rel_tol=1e-6)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits)[0] for x in (loss, wanted)))


def test_balance_weighs_each_point_by_its_parts_size_in_its_own_cloud():
    task = Segmentation(Vocabulary(labels=(0, 1), names=("a", "b")))
    logits, target = torch.randn(2, 5, 2), torch.tensor([[0, 0, 0, 0, 1], [0, -1, -1, -1, -1]])
    weights = torch.tensor([[0.5, 0.5, 0.5, 0.5, 1], [1, 0, 0, 0, 0]])
    losses = torch.nn.functional.cross_entropy(logits.mT, target, ignore_index=-1, reduction="none")
    torch.testing.assert_close(task.loss(logits, target, None, 0, 0.5), (losses * weights).sum() / 4)


def test_calibration_error_and_confusion():
    answers = [(0, 0, 0.9), (0, 1, 0.9), (1, 1, 0.5), (1, 1, 0.5)]  # Too sure by 0.4, and too unsure by 0.5.
    scores = classification_scores([tally(*map(torch.tensor, answer)) for answer in answers], "ab")
    assert scores["calibration_error"] == pytest.approx(0.45)
    assert scores["confusion"] == {"a": {"a": 1, "b": 1}, "b": {"b": 2}}
