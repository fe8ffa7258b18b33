"""Which clouds are held out for validation."""

import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave.config import Recipe
from pointweave.data.likeness import signature
from pointweave.io import write
from pointweave.training.job import TrainingJob
from pointweave.training.processes import Processes


def plan_for(data, **settings):
    recipe = Recipe.of(task="classification", **settings)
    with TrainingJob(data, {}, progress=False).planned(recipe, Processes(torch.device("cpu"))) as plan:
        return plan


def objects_in(samples):
    return {sample.entry.path.stem.partition("-")[0] for sample in samples}


def blobs(centres, random):
    return np.resize(centres, (600, 3)) + random.normal(0, 0.1, (600, 3))


def turned(points, random):
    return points @ np.linalg.qr(random.normal(size=(3, 3)))[0]


def test_no_turn_changes_a_signature():
    random = np.random.default_rng(0)
    points = blobs(random.normal(size=(5, 3)), random)
    signatures = (signature(torch.tensor(one).float()) for one in (points, 3 * turned(points, random)))
    torch.testing.assert_close(*signatures, atol=2e-4, rtol=0)


@pytest.mark.parametrize("copies", ["jittered", "rescanned"])
def test_copies_of_an_object_stay_on_one_side(tmp_path, copies):
    random = np.random.default_rng(0)
    for number in range(16):
        points = blobs(centres := random.normal(size=(5, 3)), random)
        for copy in range(5):
            again = points + random.normal(0, 0.02, points.shape) if copies == "jittered" else blobs(centres, random)
            write(tmp_path / "ab"[number % 2] / f"{number}-{copy}.ply", pw.Cloud(turned(again, random)))
    for seed in range(3):
        plan = plan_for(tmp_path, seed=seed)
        assert 10 <= len(plan.validation) <= 20 and objects_in(plan.validation).isdisjoint(objects_in(plan.training))


@pytest.mark.parametrize("group_by", ["folder", r"(\d+)-"])
def test_users_group_files_themselves(tmp_path, group_by):
    random = np.random.default_rng(0)
    for number, view in np.ndindex(10, 3):
        points = blobs(random.normal(size=(5, 3)), random)
        write(tmp_path / "ab"[number % 2] / f"site{number}/{number}-{view}.ply", pw.Cloud(points))
    plan = plan_for(tmp_path, group_by=group_by)
    assert len(plan.validation) == 6 and objects_in(plan.validation).isdisjoint(objects_in(plan.training))


@pytest.mark.parametrize(("group_by", "cause"), [("(", "missing"), ("zebra", "matches no"), ("folder", "no group")])
def test_a_grouping_that_cannot_work_is_refused(shapes, group_by, cause):
    with pytest.raises(pw.PointweaveError, match=f"--group-by.*{cause}"):
        plan_for(shapes, group_by=group_by)


def test_a_class_of_one_object_is_named(tmp_path):
    random = np.random.default_rng(0)
    for name in "ab":
        points = blobs(random.normal(size=(5, 3)), random)
        for copy in range(5):
            write(tmp_path / name / f"{copy}.ply", pw.Cloud(turned(points, random)))
    with pytest.warns(UserWarning, match="near copies of one"):
        assert len(plan_for(tmp_path).validation) >= 2


@pytest.mark.parametrize(("rotation", "left_out"), [("none", 0), ("up", 1), ("any", 2)])
def test_eval_knows_a_training_cloud_in_each_pose_that_is_one_to_the_model(shapes, tmp_path, rotation, left_out):
    tiny = {"task": "classification", "branches": "transformer", "width": 32, "points": 32, "epochs": 1}
    model = pw.train(shapes, out=tmp_path / "run", rotation=rotation, validation=0, **tiny)
    points = pw.read(shapes / "train/chair/chair_000.ply").points
    poses = points @ [[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]], turned(points, np.random.default_rng(0)), points[:200]
    for number, pose in enumerate(poses):
        write(tmp_path / f"data/chair/{number}.ply", pw.Cloud(pose))
    assert model.evaluate(tmp_path / "data")["left_out_as_trained_on"] == left_out
