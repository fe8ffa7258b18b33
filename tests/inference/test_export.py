"""Exported files against `predict`."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
from models.variants import VARIANTS, clouds, with_tasks

import pointweave as pw
from pointweave.cli import main
from pointweave.config import ModelCard, Preprocessing, Vocabulary
from pointweave.inference import export
from pointweave.inference.export import check
from pointweave.inference.export.graph import _MISSING, build_graph
from pointweave.inference.predictor import Predictor
from pointweave.model import model_of
from pointweave.models import NETWORKS
from pointweave.models.checkpoint import Checkpoint, build_network

NAMES = ("<script>", "=1+1", "椅子", "leg")
FINGERPRINT = np.array([[0.123456789, 9.87654321]])
SURVEY = np.array([500_000, 5_000_000, 100])
pytestmark = pytest.mark.filterwarnings("ignore:.*LeafSpec")  # From inside the exporter.


def checkpoint_of(variant, task, categories=None, **settings):
    """Untrained, but its batch norms have seen data and have both signs, so its answers depend on the cloud."""
    name, *options = variant.split()
    card = ModelCard(
        network=name,
        options=dict(option.split("=") for option in options),
        task=task,
        vocabulary=Vocabulary(labels=(3, 7, 9, 200), names=NAMES, categories=categories or {}),
        preprocessing=Preprocessing(points=96, **settings),
        temperature=0.5,
        terms="For research only.",
        recipe={"init": "/home/someone/secret"},
    )
    torch.manual_seed(0)
    network = build_network(card)
    with torch.no_grad():
        for norm in (layer for layer in network.modules() if hasattr(layer, "momentum")):
            norm.momentum = 1.0
            norm.weight[::3] *= -1
            norm.bias.normal_(std=0.1)
        batch = clouds(16, 96, len(card.preprocessing.network_channels)) * torch.rand(16, 1, 1).add(1)
        network(batch, torch.arange(16) % 2 if categories else None)
    return Checkpoint(card, network.eval(), FINGERPRINT, FINGERPRINT)


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    """A model with every kind of input, and its file, from the command."""
    folder, settings = tmp_path_factory.mktemp("segmenter"), {"up": "y", "radius": 3.0, "height": True}
    categories, features = {"mug": (0, 1), "chair": (1, 2, 3)}, "normals,colour,intensity"
    model = model_of(checkpoint_of("ctnet", "segmentation", categories, features=features, intensity=50.0, **settings))
    model.save(folder / "model.safetensors")
    assert main(["export", str(folder), str(folder / "new/model.onnx")]) == 0
    return model, folder / "new/model.onnx"


@pytest.fixture(scope="module")
def classifier():
    """A model and its graph."""
    checkpoint = checkpoint_of("ctnet", "classification", up="x")
    return model_of(checkpoint), build_graph(checkpoint)


@pytest.fixture
def instant(classifier, monkeypatch):
    """The classifier, whose export is spared the tracing."""
    monkeypatch.setattr(export, "_build_apart", lambda *_: classifier[1])
    return classifier[0]


def errors_of(graph, checkpoint):
    """The largest difference from `predict` in each answer, for clouds that the export's own check has not seen."""
    predictor, random = Predictor.of(checkpoint), np.random.default_rng(5)
    batch = random.normal(size=(8, 250, checkpoint.card.preprocessing.channels)) * random.uniform(0.2, 2, (8, 1, 1))
    [found] = session_of(graph).run(None, {"points": batch})
    return np.abs(found - np.stack([check.predicted(predictor, cloud, 0) for cloud in batch])).max(-1)


def assert_close(errors):
    """Rounding may swap two equally near neighbours, which moves a few answers a little."""
    assert np.quantile(errors, 0.75) < 1e-4 and errors.max() < 0.05


@with_tasks([variant for variant in VARIANTS if variant not in NETWORKS], quick=[])
def test_every_ablation_runs_in_onnx_as_in_torch(variant, task):
    """The network alone, as the rest of the file is the same for all."""
    network, batch = checkpoint_of(variant, task).network, clouds(2, 96, 3)
    with torch.no_grad():
        program = torch.onnx.export(
            network, (batch,), opset_version=18, custom_translation_table=_MISSING, optimize=False, verbose=False
        )
        wanted = network(batch).softmax(-1)
    assert_close((program(batch)[0].softmax(-1) - wanted).abs().amax(-1).numpy())


@with_tasks([name for name in NETWORKS if name != "ctnet"], quick=["tcenet"])  # The other tests export that.
def test_every_network_agrees_with_predict(variant, task):
    checkpoint = checkpoint_of(variant, task, even=task == "classification")
    graph = build_graph(checkpoint)
    onnx.checker.check_model(graph, full_check=True)
    assert_close(errors_of(graph, checkpoint))


@pytest.mark.slow
def test_estimated_normals_and_alignment_agree_with_predict():
    checkpoint = checkpoint_of("pointnet", "segmentation", features="colour", estimate_normals=True, align=True)
    assert_close(errors_of(build_graph(checkpoint), checkpoint))


@pytest.mark.parametrize("count", [1, 2, 19, 96, 97, 4096, 4097])
def test_classifier_takes_any_count_in_survey_coordinates(classifier, count):
    model, graph = classifier
    batch = np.random.default_rng(count).normal(size=(3, count, 3)) * [[[1, 1, 1]], [[3, 1, 0.2]], [[0.1, 2, 2]]]
    [found] = session_of(graph).run(None, {"points": batch + SURVEY})
    wanted = np.stack([result.probabilities for result in model.predict(list(batch + SURVEY))])
    np.testing.assert_allclose(found, wanted, atol=2e-3)
    assert count == 1 or np.abs(wanted[1] - wanted[2]).max() > 0.01


def test_an_engine_that_lowers_float64_stops(classifier):
    model = onnx.load_from_string(classifier[1])
    next(node for node in model.graph.node if node.op_type == "Equal").input[:] = ["fine32", "rough32"]
    place = [node.op_type for node in model.graph.node].index("Equal")
    for name in "fine", "rough":
        model.graph.node.insert(place, onnx.helper.make_node("Cast", [name], [f"{name}32"], to=onnx.TensorProto.FLOAT))
    with pytest.raises(Exception, match="this_engine_lacks_float64"):
        session_of(model.SerializeToString()).run(None, {"points": np.random.default_rng(0).random((1, 50, 3))})


def test_a_portable_file_has_no_loops_or_float64_and_does_not_answer_far_from_the_origin(tmp_path):
    settings = {"features": "normals,intensity", "up": "y", "radius": 3.0}
    model = model_of(checkpoint_of("ctnet", "segmentation", {"mug": (0, 1), "chair": (1, 2, 3)}, **settings))
    path = tmp_path / "model.onnx"
    assert model.export(path, portable=True).same_labels > 0.99
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    assert not {node.op_type for node in graph.node} & {"Loop", "If", "Scan", "NonZero"}
    assert onnx.TensorProto.DOUBLE not in {value.type.tensor_type.elem_type for value in graph.value_info}
    cloud, session = np.random.default_rng(0).random((1, 96, 7), np.float32), session_of(path)
    for origin, total in (100, 1), (5e6, 0):
        moved = cloud + np.float32([origin, 0, 0, 0, 0, 0, 0])
        np.testing.assert_allclose(session.run(None, {"points": moved, "category": [1]})[0].sum(-1), total, atol=1e-5)
    with pytest.raises(Exception, match="invalid index found"):
        session.run(None, {"points": cloud, "category": [-1]})


def test_clouds_may_be_padded_with_their_own_points(classifier):
    points = np.random.default_rng(0).normal(size=(150, 3))
    [found] = session_of(classifier[1]).run(None, {"points": np.resize(points, (1, 400, 3))})
    np.testing.assert_allclose(found[0], classifier[0].predict(points).probabilities, atol=1e-4)


def test_clouds_may_be_padded_with_nan_or_be_nothing_else(classifier):
    model, graph = classifier
    batch = np.random.default_rng(0).normal(size=(3, 200, 3))
    batch[0, 50:], batch[1], batch[2] = np.nan, np.nan, 7.0
    batch[0, 3, 1] = np.inf
    [found] = session_of(graph).run(None, {"points": batch})
    np.testing.assert_allclose(found[0], model.predict(np.delete(batch[0, :50], 3, 0)).probabilities, atol=1e-4)
    assert not found[1].any()
    np.testing.assert_allclose(found[2], model.predict(batch[2]).probabilities, atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 3, 60, 512, 513, 20_000])
def test_segmenter_labels_every_point_as_predict_does(segmenter, count):
    model, path = segmenter
    rows = np.random.default_rng(count).random((count, 10)) * [4, 2, 1, 9, 9, 9, 1, 1, 1, 50]
    rows[:, :3] += SURVEY
    rows[5::11, 0], rows[7::13, 9], rows[9:30, :3] = np.nan, np.nan, rows[0, :3]
    cloud = pw.Cloud(rows[:, :3], normals=rows[:, 3:6], colour=rows[:, 6:9], intensity=rows[:, 9])
    [found] = session_of(path).run(None, {"points": np.stack([rows, rows[::-1]]), "category": np.array([1, 0])})
    assert found.shape == (2, count, 4)
    for answer, category, barred in (found[0], "chair", [0]), (found[1, ::-1], "mug", [2, 3]):
        wanted = model.predict(cloud, category=category)
        labels = np.where(answer.any(1), np.array([3, 7, 9, 200])[answer.argmax(1)], -1)
        assert (labels == wanted.labels).mean() > 0.995
        assert np.quantile(np.abs(answer.max(1) - wanted.confidence), 0.9) < 1e-4
        assert not answer[:, barred].any()


@pytest.mark.parametrize("category", [-1, 2])
def test_an_unknown_category_is_refused(segmenter, category):
    with pytest.raises(Exception, match=r"out of data bounds|invalid index"):
        session_of(segmenter[1]).run(None, {"points": np.ones((1, 5, 10)), "category": np.array([category])})


def test_file_is_standard_and_describes_the_model_but_not_the_machine(segmenter):
    path = segmenter[1]
    onnx.checker.check_model(path, full_check=True)
    model, session = ir.load(path), session_of(path)
    assert list(path.parent.iterdir()) == [path]
    assert {node.domain for node in model.graph.all_nodes()} == set(model.opset_imports) == {""}
    assert [(port.name, port.type, port.shape) for port in [*session.get_inputs(), *session.get_outputs()]] == [
        ("points", "tensor(double)", ["batch", "count", 10]),
        ("category", "tensor(int64)", ["batch"]),
        ("probabilities", "tensor(float)", ["batch", "count", 4]),
    ]
    facts = model.metadata_props
    assert (facts["task"], facts["up"], facts["terms"]) == ("segmentation", "y", "For research only.")
    assert [json.loads(facts[key]) for key in ("classes", "labels", "categories")] == [
        list(NAMES),
        [3, 7, 9, 200],
        ["mug", "chair"],
    ]
    assert json.loads(facts["channels"])[2::3] == ["z", "normals2", "colour2"]
    content = path.read_bytes()
    for private in "secret", "pkg.torch", "site-packages", "forward", str(path.parents[1]), pw.__path__[0]:
        assert private.encode() not in content
    assert FINGERPRINT.tobytes() not in content


def _freeze_the_networks_sampling(nodes):
    loop = [node for node in nodes if node.op_type == "Loop"][-1]
    gaps = ir.node("Constant", [], {"value": ir.tensor(np.arange(96, dtype=np.float32).reshape(1, 1, 96))})
    loop.prepend(gaps)
    loop.outputs[-1].replace_all_uses_with(gaps.outputs[0])


def _thin_large_clouds_badly(nodes):
    [branch] = [node for node in nodes if node.op_type == "If"]
    for node in branch.attributes["then_branch"].value.all_nodes():
        node.op_type = node.op_type.replace("ArgMax", "ArgMin")


def _answer_for_the_first_cloud(nodes):
    gather = next(node for node in nodes if node.op_type == "Gather")
    gather.prepend(zero := ir.node("Constant", [], {"value_int": 0}))
    gather.replace_input_with(1, zero.outputs[0])


def _fix_the_count(nodes):
    nodes[0].graph.inputs[0].shape = ir.Shape(["batch", 1, 3])


@pytest.mark.parametrize(
    "spoil", [_freeze_the_networks_sampling, _thin_large_clouds_badly, _answer_for_the_first_cloud, _fix_the_count]
)
def test_a_wrong_export_leaves_no_file_and_the_earlier_one_whole(classifier, spoil, tmp_path, monkeypatch):
    graph = ir.from_proto(onnx.load_from_string(classifier[1]))
    spoil(list(graph.graph.all_nodes()))
    monkeypatch.setattr(export, "_build_apart", lambda *_: ir.to_proto(graph).SerializeToString())
    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(pw.PointweaveError, match="the export is wrong for clouds of"):
        classifier[0].export(path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_near_ties_pass_the_check_and_changed_labels_do_not():
    wanted = np.array([[0.5001, 0.4999]] * 4 + [[0.9, 0.1]])
    assert check._compare(np.array([[0.4999, 0.5001]] * 4 + [[0.88, 0.12]]), wanted) == pytest.approx(2e-4)
    with pytest.raises(ValueError, match="20% of its labels differ"):
        check._compare(wanted[:, ::-1], wanted)
    with pytest.raises(ValueError, match="not all numbers"):
        check._compare(np.where(wanted > 0.8, np.nan, wanted), wanted)


def test_only_an_onnx_file_is_replaced_and_only_when_asked(instant, classifier, command):
    instant.save("model.safetensors")
    Path("model.onnx").write_text("earlier")
    Path("folder.onnx").mkdir()
    before = {path: path.read_bytes() for path in Path().glob("model.*")}
    for arguments, message in [
        (["model.safetensors", "--overwrite"], "must end in .onnx"),
        (["model.onnx"], "--overwrite"),
        (["folder.onnx", "--overwrite"], "is a folder"),
        (["model.onnx/inside.onnx"], "inside.onnx"),
    ]:
        status, _, error = command("export", ".", *arguments)
        assert status == 1 and message in error
    assert before == {path: path.read_bytes() for path in before}
    status, out, error = command("export", ".", "model.onnx", "--overwrite")
    assert (status, out, Path("model.onnx").read_bytes()) == (0, "model.onnx\n", classifier[1])
    assert re.fullmatch(r"Checked in ONNX Runtime .* 24 clouds of 1 to 10,240 points.*\n", error)


@pytest.mark.parametrize("library", ["onnx", "onnxruntime", "onnxscript"])
def test_a_missing_extra_gives_the_install_command(instant, library, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(pw.PointweaveError, match=re.escape("pip install 'pointweave[export]'")):
        instant.export(tmp_path / "model.onnx")


def test_a_failing_exporter_gives_its_cause(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "write_checkpoint", lambda _, path: path.write_text("damaged"))
    with pytest.raises(pw.PointweaveError, match=r"the exporter failed: .*header"):
        classifier[0].export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_export_is_silent_and_the_model_answers_meanwhile(tmp_path, capfd):
    model = model_of(checkpoint_of("pointnet", "classification"), "bf16")
    cloud = np.random.default_rng(0).normal(size=(50, 3))
    answers = [model.predict(cloud).probabilities]
    with ThreadPoolExecutor() as pool:
        exporting = pool.submit(model.export, tmp_path / "model.onnx")
        while not exporting.done():
            wait([exporting], 0.1)
            answers.append(model.predict(cloud).probabilities)
    assert exporting.result().median_error < 1e-4
    assert len(answers) > 2 and all(np.array_equal(answer, answers[0]) for answer in answers)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_strays_zeros_detail_and_intensity_agree_with_predict():
    settings = {"features": "intensity", "intensity_levels": (0.4, 0.6), "detail": True}
    checkpoint, random = checkpoint_of("pointnet", "segmentation", **settings), np.random.default_rng(0)
    batch = np.tile(np.c_[random.normal(size=(6000, 3)) * [1, 1, 0.1] + 50, random.random(6000)], (2, 1, 1))
    batch[:, :60, :3] += random.normal(size=(60, 3)) * 100
    batch[:, 60:500, :3], batch[1, :, 3] = 0, 200
    [found] = session_of(build_graph(checkpoint)).run(None, {"points": batch})
    wanted = model_of(checkpoint).predict(pw.Cloud(batch[0, :, :3], intensity=batch[0, :, 3]))
    assert np.quantile(np.abs(found[0].max(1) - wanted.confidence), 0.95) < 1e-3
    assert found[0, :60].any(1).all() and not found[0, 60:500].any() and not found[1].any()
