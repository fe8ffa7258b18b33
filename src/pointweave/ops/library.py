"""Kernels as operators of `torch.library`, which `torch.compile` keeps whole. Each is a row of `OPERATORS`.

Eager calls go straight to the kernel, because the dispatcher would add its cost to every one.
"""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_LIBRARY = torch.library.Library("pointweave", "DEF")


class Backward(NamedTuple):
    """What a gradient function is given, ahead of the operator's own inputs."""

    grads: Sequence[Tensor]  # Of each output.
    kept: Sequence[Tensor]
    wanted: Sequence[bool]  # For each differentiable input. What is returned for the others is ignored.


class Operator(NamedTuple):
    forward: Callable[..., Any]  # Its annotations are the schema: tensors first, then settings.
    fake: Callable[..., Any]  # The same outputs, unfilled.
    gradient: Callable[..., Sequence[Tensor]] | None = None  # In float32, of the first `differentiable` inputs.
    differentiable: int = 0
    kept: tuple[int, ...] = ()  # The outputs that the gradient needs.
    used: int | None = None  # How many outputs callers use, if the others are only for the gradient.
    keeps_types: bool = False  # Whether each gradient has its input's type instead, which halves a large one.


OPERATORS: dict[str, Operator] = {}


def unfilled(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def takes_fields_of(record: type) -> Callable[[Any], Any]:
    """Give `forward(*inputs)` the fields of a named tuple as its parameters, since a schema cannot hold a record."""

    def declare(forward: Any) -> Any:
        forward.__signature__ = signature(forward).replace(parameters=list(signature(record).parameters.values()))
        return forward

    return declare


def register(name: str, operator: Operator) -> Callable[..., Any]:
    """Define `torch.ops.pointweave.<name>`. Returns the function to call, compiled or not."""
    OPERATORS[name] = operator
    forward = operator.forward
    schema = torch.library.infer_schema(forward, mutates_args=())
    registered = _define(name, schema, forward, operator.fake)
    tracked = _add_gradient(name, schema[1 : schema.index(")")], operator) if operator.gradient else forward

    def call(*inputs: Any) -> Any:
        if torch.compiler.is_compiling():
            return registered(*inputs)
        return tracked(*inputs) if torch.is_grad_enabled() else forward(*inputs)

    return call


def _define(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Callable[..., Any]:
    _LIBRARY.define(name + schema)
    _LIBRARY.impl(name, torch.no_grad()(real), "CompositeExplicitAutograd")
    _LIBRARY.impl(name, fake, "Meta")  # `register_fake` looks up its caller's source, which slows the import.
    return getattr(torch.ops.pointweave, name).default


def _add_gradient(name: str, parameters: str, operator: Any) -> Callable[..., Any]:
    """Give the registered operator its gradient, and return an eager function that has the same one."""
    tensors = parameters.count("Tensor ")

    def real(grads: Sequence[Tensor], kept: Sequence[Tensor], wanted: Sequence[bool], *inputs: Any) -> list[Tensor]:
        found = operator.gradient(Backward(grads, kept, wanted), *inputs)
        return [grad for grad, needed in zip(found, wanted, strict=True) if needed]

    def fake(grads: Sequence[Tensor], kept: Sequence[Tensor], wanted: Sequence[bool], *inputs: Any) -> list[Tensor]:
        likes = (x for x, needed in zip(inputs, wanted, strict=False) if needed)
        return [x.new_empty(x.shape) if operator.keeps_types else unfilled(x, *x.shape) for x in likes]

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[:tensors], *[output[i] for i in operator.kept])
        ctx.settings = inputs[tensors:]

    def forward(ctx: Any, *inputs: Any) -> Any:
        remember(ctx, inputs, output := operator.forward(*inputs))
        ctx.set_materialize_grads(operator.used is None)
        return output

    def backward_by(gradient: Callable[..., list[Tensor]]) -> Callable[..., Any]:
        @once_differentiable
        def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
            saved = ctx.saved_tensors
            wanted = ctx.needs_input_grad[: operator.differentiable]
            found = iter(gradient(grads[: operator.used], saved[tensors:], wanted, *saved[:tensors], *ctx.settings))
            return tuple(next(found, None) if needed else None for needed in ctx.needs_input_grad)

        return backward

    schema = f"(Tensor[] grads, Tensor[] kept, bool[] wanted, {parameters}) -> Tensor[]"
    backward = backward_by(_define(f"{name}_backward", schema, real, fake))
    torch.library.register_autograd(f"pointweave::{name}", backward, setup_context=remember, lib=_LIBRARY)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward_by(real))}
    return type(name, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]
