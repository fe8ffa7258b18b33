import json
import signal

import laspy
import numpy as np
import pytest
import torch
from torch import nn

import pointweave as pw
from pointweave.data.landscapes import landscape, write_tile
from pointweave.models import registry
from pointweave.training.job import Processes, Recipe, TrainingJob
from pointweave.training.learner import Learner


def planned(data, **settings):
    recipe = Recipe.of(task="scene", points=2048, **settings)
    return TrainingJob(data, {}, progress=False).planned(recipe, Processes(torch.device("cpu")))


def test_a_folder_of_tiles_is_learnt_and_scored_as_a_scene(command, run, survey, model, classes_in, tmp_path):
    assert (model.task, model.classes) == ("scene", ["unclassified", "ground", "high vegetation", "building"])
    status, out, _ = command("eval", run, survey, "--json", "--report", "report.html")
    scores = json.loads(out)
    assert status == 0 and scores["miou"] > 0.7 and scores["calibration_error"] < 0.05
    truth, found = classes_in(survey / "test/village.laz"), model.predict(survey / "test/village.laz").labels
    ious = [((truth == id_) & (found == id_)).sum() / ((truth == id_) | (found == id_)).sum() for id_ in (1, 2, 5, 6)]
    assert list(scores["class_iou"].values()) == pytest.approx(ious) and scores["miou"] == pytest.approx(np.mean(ious))
    assert scores["accuracy"] == pytest.approx((truth == found).mean())
    assert sum(sum(row.values()) for row in scores["confusion"].values()) == len(truth)
    assert "IoU by class" in (tmp_path / "report.html").read_text() and "mIoU" in (run / "report.html").read_text()


def test_wide_files_of_another_format_are_asked_about(village, tmp_path):
    for number in range(2):
        np.savez(tmp_path / f"{number}.npz", points=village[0], label=village[1])
    with pytest.raises(pw.PointweaveError, match=r"looks like a whole scene.*--task scene"):
        pw.train(tmp_path, out=tmp_path / "run")


def test_one_file_holds_out_whole_areas_and_a_margin(survey):
    with planned(survey / "train/village.laz") as plan:
        squares, frame = plan.division.squares, plan.training[0].tile.frame
        [corner] = squares.corners(np.array([plan.validation[0].key]))
        assert squares.side > 10
        outside = corner + np.array([[1, 1], [-1, 1], [-5, -5]])
        assert plan.division.is_kept_back(outside)[:2].all()
        # No label that is learnt lies in a square that validates.
        trained = plan.fingerprints()[0]
        first, last = trained[:, 2:4], trained[:, 4:6]
        assert not ((first > corner) & (last < corner + squares.side)).all(1).any()
        assert frame.grid == plan.card.preprocessing.grid == 0.5
        targets = torch.cat([plan.batches().draw(step, 2048).targets for step in range(10)])
        assert 0 < (targets < 0).float().mean() < 0.5


def test_eval_leaves_out_trained_land_however_it_is_cut_or_thinned(model, tmp_path):
    (points, classes), (beside, its_classes) = landscape(0, 80), landscape(5, 32)
    some = (np.random.default_rng(0).random(len(points)) < 0.3) & (points[:, 0] > 30)
    write_tile(
        tmp_path / "cut.laz",
        np.concatenate([points[some], beside + np.array([80.1, 0, 0])]),
        np.append(classes[some], its_classes),
    )
    scores = model.evaluate(tmp_path / "cut.laz", progress=False)
    assert scores["points"] + scores["left_out_as_trained_on"] == some.sum() + len(beside)
    assert len(beside) <= scores["points"] <= len(beside) + scores["chose_checkpoint"] + 0.05 * some.sum()


def test_scans_that_only_share_local_coordinates_do_not_overlap(train):
    (points, classes), (other, its_classes) = landscape(1, 48), landscape(2, 48)
    model = train(pw.dataset([points], [classes]), validation=0)
    assert model.evaluate(pw.dataset([other], [its_classes]), progress=False)["points"] == len(other)
    with pytest.raises(pw.PointweaveError, match="nothing to score"):
        model.evaluate(pw.dataset([points[::4]], [classes[::4]]), progress=False)


@pytest.mark.parametrize(
    ("rest", "asked", "labels", "said"),
    [
        (1, None, (2, 5, 6), "taken as not yet labelled"),
        (0, None, (1, 2, 5, 6), "learnt as a class"),
        (1, "other", (1, 2, 5, 6), "learnt as a class"),
        (0, "unlabelled", (2, 5, 6), "taken as not yet labelled"),
    ],
)
def test_class_1_in_a_partly_labelled_tile(tmp_path, rest, asked, labels, said):
    points, classes = landscape(0, 80)
    write_tile(tmp_path / "a.las", points, np.where(points[:, 0] < 34, classes, rest))
    with planned(tmp_path, unclassified=asked) as plan:
        assert plan.card.vocabulary.labels == labels and said in plan.describe()


def test_labels_json_merges_drops_and_allows_either(village, tmp_path):
    points, classes = village
    classes = np.where((classes == 5) & (points[:, 0] < 20), 3, classes)
    write_tile(tmp_path / "a.las", points, np.where(points[:, 1] < 9, 9, np.where(classes == 1, 64, classes)))
    names = {"soil": 2, "plant": [5, 3], "roof": 6, "plant or roof": 64, "unlabelled": [9]}
    (tmp_path / "labels.json").write_text(json.dumps(names))
    with planned(tmp_path) as plan:
        task = plan.task
    assert task.vocabulary.names == ("soil", "plant", "roof")
    either = task.targets([64], "")[[0, 0, 0]]
    assert task.settled_by(either, np.arange(3)).tolist() == [1, 1, 2]


def test_the_loss_is_cross_entropy_and_soft_iou(survey):
    with planned(survey) as plan:
        logits, target = torch.randn(2, 50, 4), torch.randint(-1, 3, (2, 50))
        found = plan.task.loss(logits, target, None, 0.0, 0.5)
    logits, target = logits[target >= 0], target[target >= 0]
    truth, shares = nn.functional.one_hot(target, 4)[:, :3], logits.softmax(1)[:, :3]
    entropy = nn.functional.cross_entropy(logits, target, target.bincount(minlength=4).clamp_min(1) ** -0.5)
    ious = (truth * shares).sum(0) / (truth + shares - truth * shares).sum(0)
    torch.testing.assert_close(found, entropy + 1 - ious.mean())


def with_inputs(path, village, gain=1, depth=1.0):
    write_tile(path, *village)
    las = laspy.read(path)
    las.intensity = gain * (10 * village[1] + np.arange(len(las)) % 20)
    las.number_of_returns = np.where(village[1] == 5, 2, 1)
    if depth:
        las.add_extra_dim(laspy.ExtraBytesParams("Depth", "f4"))
        las.Depth = depth * (village[1] + 20.0)
    las.write(path)
    return path


def test_inputs_on_another_scale_give_the_same_labels_or_are_refused_by_name(train, village, tmp_path):
    model = train(first := with_inputs(tmp_path / "a.las", village), field="depth")
    assert model.card.preprocessing.features == ("returns", "intensity")
    brighter = model.predict(with_inputs(tmp_path / "b.las", village, gain=256))
    np.testing.assert_allclose(brighter.confidence, model.predict(first).confidence, atol=1e-3)
    assert len(model.predict(with_inputs(tmp_path / "c.las", village, gain=0)).labels) == len(village[0])
    with pytest.raises(pw.PointweaveError, match=r"d\.las: has no depth"):
        model.predict(with_inputs(tmp_path / "d.las", village, depth=0))
    with pytest.raises(pw.PointweaveError, match=r"e\.las: its depth is about .* bring it to that scale"):
        model.predict(with_inputs(tmp_path / "e.las", village, depth=100))
    with pytest.raises(pw.PointweaveError, match="has no colour"):
        train(first, features="colour")


def test_a_run_resumes_to_the_same_weights(train, survey, tmp_path, monkeypatch):
    whole = train(survey, epochs=2).network.state_dict()
    step = Learner.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Learner, "step", lambda *args: (args[2] == 5 and signal.raise_signal(signal.SIGINT)) or step(*args)
        )
        train(survey, epochs=2)
    resumed = pw.train(survey, out=tmp_path / "run", resume=True, progress=False)
    torch.testing.assert_close(resumed.network.state_dict(), whole, rtol=0, atol=0)


def test_fine_tuning_keeps_the_grid_and_remembers_the_first_land(train, run, survey, village, tmp_path):
    model = train(with_inputs(tmp_path / "a.las", (village[0] + 3000, village[1])), init=run, features="intensity")
    assert model.card.preprocessing.grid == 0.5 and model.card.preprocessing.features == ("intensity",)
    assert model.evaluate(survey / "train", progress=False)["left_out_as_trained_on"] > 20_000
    with pytest.raises(pw.PointweaveError, match="is a model of single objects"):
        train(survey, init="modelnet40")


def test_a_users_network_gets_crops_of_one_size(train, survey, village, monkeypatch):
    sizes = set()

    class Mine(nn.Sequential):
        def __init__(self, num_classes, in_channels=3):
            super().__init__(nn.Linear(in_channels, 32), nn.ReLU(), nn.Linear(32, num_classes))
            self.register_forward_pre_hook(lambda _, inputs: sizes.add(inputs[0].shape[1]))

    monkeypatch.setitem(registry._USERS_NETWORKS, "mine", Mine)
    model = train(survey, model="mine", epochs=8, learning_rate=0.05)
    assert (model.predict(village[0]).labels == village[1]).mean() > 0.8 and sizes == {2048}


def test_compare_scores_every_area_once(survey, classes_in, tmp_path):
    results = pw.compare(survey, models="ctnet,tcenet", folds=2, epochs=1, points=1024, out=tmp_path, progress=False)
    assert [one["points"] for one in results] == [len(classes_in(survey / "train/village.laz"))] * 2


def test_inspect_tells_density_extent_and_balance(command, survey, run):
    report = json.loads(command("inspect", survey, "--json")[1])
    tile = report["tiles"]["train/village.laz"]
    assert tile["density"] == pytest.approx(6, rel=0.02) and tile["extent"][:2] == pytest.approx([80, 80], abs=0.1)
    assert report["grid"] == 0.5 and report["classes"]["ground"]["share"] > 0.6
    assert "on a grid of 0.5 m" in command("inspect", survey)[1] and "grid of 0.5 m" in command("inspect", run)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export RUN a.onnx", "cannot be exported"),
        ("eval RUN DATA --robustness", "--robustness is for models of single objects"),
        ("predict RUN DATA --multi-scale", "only for models of single objects"),
        ("predict modelnet40 DATA --keep 9", "--keep is only for models of scenes"),
        ("train DATA --mix 0.5", "--mix is not for scenes"),
        ("train DATA --task segmentation --grid 1", "--grid is only for --task scene"),
    ],
)
def test_what_is_not_for_scenes_is_refused(command, run, survey, arguments, message):
    status, _, error = command(*({"RUN": run, "DATA": survey}.get(word, word) for word in arguments.split()))
    assert status == 1 and message in error


def test_the_shipped_aerial_model_labels_a_generated_village(village):
    model = pw.load("aerial")
    assert model.card.vocabulary.labels == (1, 2, 5, 6) and "Free for any use" in model.card.terms
    assert "/" not in json.dumps(model.card.recipe)
    assert (model.predict(village[0]).labels == village[1]).mean() > 0.95
