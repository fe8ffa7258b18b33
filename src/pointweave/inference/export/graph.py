"""A model as one ONNX graph: its traced stages inside loops over clouds, views and strips, or a portable one."""

import gc
import json
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18
from torch import Tensor, nn

from pointweave.config import ModelCard
from pointweave.inference.export.stages import DrawSubset, Interpolate, Normals, Portable, RunView, Unfamiliar
from pointweave.inference.predictor import Predictor
from pointweave.models.checkpoint import Checkpoint, read_checkpoint
from pointweave.sampling.views import with_normals
from pointweave.tracing import PORTABLE

op: Any = opset18  # Its annotations are too narrow for traced values.
_OPSET, _IR_VERSION = op.version, 8

# In ONNX's text form. Clouds go one at a time, as each has its own number of usable points, and so of views.
_CLOUDS = """
<ir_version: {ir_version}, opset_import: ["": {opset}, "stage": 1]>
pointweave (double[batch, count, {channels}] points {category_input}) => ({outputs}) {{
    always = Constant <value = bool {{1}}> ()
    sizes = Shape <end = 1> (points)
    total = Squeeze(sizes)
    {float64_check}
    {output_names} = Loop(total, always) <body = each_cloud (int64 i, bool more) => (bool go, {answers}) {{
        go = Identity(more)
        cloud = Gather(checked, i)
        {category_step}
        drawn, centre, radius, view_count, strip_count, is_answered, coordinates, is_point = stage.DrawSubset(cloud)
        subset = stage.Normals(drawn)
        {sampler_steps}
        {unfamiliar_step}
    }}>
}}
"""
# An engine that lowers float64 would give wrong answers. There, this asks for a shape that cannot be, and so stops it.
_FLOAT64_CHECK = """
    large = Constant <value = double {1024}> ()
    small = Constant <value = double {0.000001}> ()
    real_total = Cast <to = 11> (total)
    rough = Add(real_total, large)
    fine = Add(rough, small)
    is_lowered = Equal(fine, rough)
    excess = Cast <to = 7> (is_lowered)
    own_shape = Shape(points)
    asked_shape = Add(own_shape, excess)
    [this_engine_lacks_float64_so_export_with_portable] checked = Reshape(points, asked_shape)
"""
_WHOLE_OBJECT = """
        first = Constant <value_int = 0> ()
        of_view = stage.RunView(first, subset, radius)
        answer = Mul(of_view, is_answered)
"""
_EVERY_POINT = """
        start = Constant <value_ints = [0]> ()
        views = Loop(view_count, always) <body = each_view (int64 j, bool more_j) => (bool go_j, float[?, ?] of_view) {{
            go_j = Identity(more_j)
            of_view = stage.RunView(j, subset, radius {category})
        }}>
        of_subset = ReduceMean <keepdims = 0> (views, start)
        strips = Loop(strip_count, always) <body = each_strip (int64 k, bool more_k) => (bool go_k, float[?, ?] rows) {{
            go_k = Identity(more_k)
            rows = stage.Interpolate(k, coordinates, of_subset, subset, centre, radius)
        }}>
        padded = Flatten <axis = 2> (strips)
        stop = Shape <end = 1> (cloud)
        of_rows = Slice(padded, start, stop)
        has_answer = Mul(is_point, is_answered)
        answer = Mul(of_rows, has_answer)
"""


def _stable_sort(x: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK is stable by definition."""
    return op.TopK(x, op.Gather(op.Shape(x), op.Constant(value_ints=[dim])), axis=dim, largest=descending)


def _copysign(x: Any, other: Any) -> Any:
    return op.Where(op.Less(other, op.Constant(value_float=0.0)), op.Neg(op.Abs(x)), op.Abs(x))


# Operators that the exporter cannot translate.
_MISSING: dict[Any, Any] = {torch.ops.aten.sort.stable: _stable_sort, torch.ops.aten.copysign.Tensor: _copysign}


def _values(model: ir.Model) -> Iterator[ir.Value]:
    for graph in model.graphs():
        yield from [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]


def _translate(stage: nn.Module, examples: tuple[Tensor, ...], free: tuple[int, ...] = ()) -> ir.Model:
    """The inputs at the places in `free` may have any length."""
    shapes = [{0: torch.export.Dim.DYNAMIC} if place in free else None for place in range(len(examples))]
    with torch.no_grad():
        traced = torch.export.export(stage.eval(), examples, dynamic_shapes=shapes)
    program = torch.onnx.export(traced, opset_version=_OPSET, custom_translation_table=_MISSING, verbose=False)
    assert program is not None
    return program.model


def _trace(stage: nn.Module, *examples: Tensor, free: tuple[int, ...]) -> ir.Function:
    model = _translate(stage, examples, free)
    graph = model.graph
    for name in list(graph.initializers):  # A function can hold constants, but no initializers.
        value = graph.initializers.pop(name)
        constant = ir.node("Constant", [], {"value": value.const_value})
        graph.insert_before(graph[0], constant)
        value.replace_all_uses_with(constant.outputs[0], replace_graph_outputs=True)
    for value in _values(model):  # Two stages may give one name to different sizes.
        if value.shape is not None:
            value.shape = ir.Shape([size if isinstance(size, int) else None for size in value.shape])
    return ir.Function("stage", type(stage).__name__, graph=graph, attributes=[])


def _stages(predictor: Predictor, per_point: bool) -> list[ir.Function]:
    settings = predictor.settings
    number = torch.tensor(0)
    cloud = torch.zeros(41, settings.channels).double()
    drawn = torch.zeros(39, settings.channels)
    subset = with_normals(drawn, settings)
    centre = torch.zeros(3).double()
    radius = torch.tensor(1.0).double()
    category = [torch.tensor(0)] if predictor.task.categories else []
    stages = [_trace(DrawSubset(predictor), cloud, free=(0,)), _trace(Normals(predictor), drawn, free=(0,))]
    stages.append(_trace(RunView(predictor), number, subset, radius, *category, free=(1,)))
    if predictor.familiarity:
        stages.append(_trace(Unfamiliar(predictor), drawn, radius, free=(0,)))
    if per_point:
        of_subset = torch.zeros(len(subset), predictor.task.size)
        stages.append(
            _trace(
                Interpolate(predictor),
                number,
                torch.zeros(41, 3).double(),
                of_subset,
                subset,
                centre,
                radius,
                free=(1, 2, 3),
            )
        )
    return stages


def _metadata(card: ModelCard) -> dict[str, str]:
    settings, vocabulary = card.preprocessing, card.vocabulary
    lists = {
        "classes": vocabulary.names,
        "labels": vocabulary.labels,
        "categories": list(vocabulary.categories),
        "channels": settings.file_channels,
    }
    words = {"task": card.task, "network": card.network, "up": settings.up, "terms": card.terms}
    return words | {key: json.dumps(values) for key, values in lists.items()}


def _portable(predictor: Predictor) -> ir.Model:
    clouds = torch.zeros(1, predictor.settings.points, predictor.settings.channels)
    with PORTABLE.set(True):
        model = _translate(Portable(predictor), (clouds, torch.tensor([0])) if predictor.task.categories else (clouds,))
    for values, names in (
        (model.graph.inputs, ["points", "category"]),
        (model.graph.outputs, ["probabilities", "unfamiliar"]),
    ):
        for value, name in zip(values, names, strict=False):
            value.name = name
    return model


def _looped(predictor: Predictor) -> ir.Model:
    per_point = predictor.task.per_point
    categories = predictor.task.categories
    shape = f"count, {predictor.task.size}" if per_point else predictor.task.size
    flags = predictor.familiarity is not None
    text = _CLOUDS.format(
        ir_version=_IR_VERSION,
        opset=_OPSET,
        channels=predictor.settings.channels,
        float64_check=_FLOAT64_CHECK,
        outputs=f"float[batch, {shape}] probabilities" + flags * ", bool[batch] unfamiliar",
        output_names="probabilities" + flags * ", unfamiliar",
        answers=f"float[{shape}] answer" + flags * ", bool is_unfamiliar",
        unfamiliar_step=flags * "is_unfamiliar = stage.Unfamiliar(drawn, radius)",
        category_input=", int64[batch] category" if categories else "",
        category_step="kind = Gather(category, i)" if categories else "",
        sampler_steps=_EVERY_POINT.format(category=", kind" if categories else "") if per_point else _WHOLE_OBJECT,
    )
    model = ir.from_onnx_text(text)
    model.functions.update({stage.identifier(): stage for stage in _stages(predictor, per_point)})
    passes.InlinePass()(model)
    return model


def build_graph(checkpoint: Checkpoint, portable: bool = False) -> bytes:
    """The bytes of the ONNX file."""
    model = (_portable if portable else _looped)(Predictor.of(checkpoint))
    passes.RemoveUnusedNodesPass()(model)
    passes.RemoveUnusedOpsetsPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.NameFixPass()(model)
    parts: list[ir.Graph | ir.Node | ir.Value] = [*model.graphs(), *model.graph.all_nodes(), *_values(model)]
    for part in parts:
        part.metadata_props.clear()  # The exporter's notes hold paths and stack traces.
    model.producer_name = "pointweave"
    model.producer_version = version("pointweave")
    model.metadata_props.update(_metadata(checkpoint.card))
    return ir.to_proto(model).SerializeToString()


if __name__ == "__main__":
    gc.disable()  # Collecting among the tracer's objects takes long, and frees little.
    Path(sys.argv[2]).write_bytes(build_graph(read_checkpoint(sys.argv[1]), "--portable" in sys.argv[3:]))
