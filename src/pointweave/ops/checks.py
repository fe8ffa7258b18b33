"""Kernels index memory unchecked, so what torch would have refused in the reference is refused here first."""

import torch
from torch import Tensor

from pointweave.ops.records import Edges


def check_shapes(*pairs: tuple[Tensor, tuple[int, ...]]) -> None:
    for tensor, shape in pairs:
        if tensor.shape != shape:
            raise ValueError(f"a tensor shaped {tuple(tensor.shape)} does not fit: {tuple(shape)} was expected")


def check_indices(indices: Tensor, size: int) -> None:
    """On the CPU only: a GPU would have to be waited for."""
    array = indices.long().numpy()
    if array.view("uint64").max() >= size:  # Negative ones wrap round.
        raise IndexError(f"indices must be from 0 to {size - 1}")


def check_lengths(lengths: Tensor | None, points: Tensor) -> None:
    """Only where the values are at hand: not on a GPU, nor in a graph that is being exported."""
    if lengths is None or not lengths.is_cpu or torch.compiler.is_compiling():
        return
    if wrong := [length for length in lengths.tolist() if not 0 <= length <= points.shape[1]]:
        raise ValueError(f"lengths must be from 0 to {points.shape[1]}, not {wrong[0]}")


def check_edges(edges: Edges) -> None:
    clouds, _, width = edges.neighbour.shape
    _, centres, k = edges.indices.shape
    check_shapes((edges.centre, (clouds, centres, width)), (edges.indices, (clouds, centres, k)))
