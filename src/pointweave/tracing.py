"""For code that is traced for export with a free point count, which `len` or an `if` on it would freeze."""

from contextvars import ContextVar

import torch
from torch import Tensor

# Whether the graph is for engines that have neither loops nor float64.
PORTABLE = ContextVar("portable", default=False)


def is_portable() -> bool:
    return torch.compiler.is_exporting() and PORTABLE.get()


def assume(fact: bool) -> None:
    """State a fact about a size that depends on the data. torch's manual has only this private name for that."""
    if torch.compiler.is_exporting():
        torch._check(fact)  # noqa: SLF001


def count_of(rows: Tensor) -> Tensor:
    """Their number as a tensor, on which the exporter's division rounds down as Python's does."""
    return torch.scalar_tensor(rows.shape[0], dtype=torch.long)


def rows_where(chosen: Tensor) -> Tensor:
    """The places of the true values. There must be some, as ONNX Runtime cannot gather none."""
    rows = chosen.nonzero()[:, 0]
    assume(rows.shape[0] > 0)
    return rows
