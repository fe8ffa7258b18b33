"""Our networks and the literal ones, each made ready to run on an engine."""

import torch
from literal import Literal
from torch import nn

import pointweave as pw

CLASSES = 40


def make_network(engine, name, task, neighbours=None):
    torch.manual_seed(0)
    network = pw.create_model(name, task, num_classes=CLASSES, **({"neighbours": neighbours} if neighbours else {}))
    return network if engine == "pointweave" else Literal(network)


def make_job(job, engine, network, batch, points, precision):
    """A function that runs one batch of inference, or one training step. Ours runs as the eager rival does."""
    clouds = nn.functional.normalize(torch.randn(batch, points, 3), dim=-1)
    autocast = torch.autocast("cpu", enabled=precision == "bf16")
    if job == "train":
        return _training_step(torch.compile(network) if engine == "compile" else network, clouds, autocast)
    network.eval()
    if engine in _ONNX_ENGINES:
        return _ONNX_ENGINES[engine](onnx_of(network, clouds), clouds.numpy(), precision)
    forward = torch.no_grad()(
        autocast(torch.compile(network, options={"freezing": True}) if engine == "compile" else network)
    )
    return lambda: forward(clouds)


def _training_step(network, clouds, autocast):
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)
    targets = torch.randint(CLASSES, (clouds.shape[:2].numel(),))

    def step():
        with autocast:
            logits = network(clouds).flatten(0, -2)
            loss = nn.functional.cross_entropy(logits, targets[: len(logits)])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def onnx_of(network, clouds):
    return torch.onnx.export(network, (clouds,), input_names=["points"], verbose=False).model_proto.SerializeToString()


def _on_onnxruntime(graph, clouds, precision):
    from onnxruntime import InferenceSession

    session = InferenceSession(graph)
    return lambda: session.run(None, {"points": clouds})


def _on_openvino(graph, clouds, precision):
    from openvino import Core

    core = Core()
    model = core.compile_model(
        core.read_model(graph), "CPU", {"INFERENCE_PRECISION_HINT": precision.replace("fp", "f")}
    )
    return lambda: model(clouds)


_ONNX_ENGINES = {"onnxruntime": _on_onnxruntime, "openvino": _on_openvino}
