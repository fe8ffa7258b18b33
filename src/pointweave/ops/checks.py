"""Kernels index memory unchecked, so what torch would have refused in the reference is refused here first."""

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


def check_edges(edges: Edges) -> None:
    clouds, _, width = edges.neighbour.shape
    _, centres, k = edges.indices.shape
    check_shapes((edges.centre, (clouds, centres, width)), (edges.indices, (clouds, centres, k)))
