"""All that the kernels need of Numba and torch and that has no public name. pyproject.toml bounds both versions."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numba
import torch
from numba.core import cgutils, event
from numba.core.imputils import RefType, iternext_impl
from numba.core.typeconv import Conversion

__all__ = ["Conversion", "RefType", "cgutils", "compile_function", "event", "iternext_impl", "openmp_entry", "value_of"]


def compile_function(function: Callable[..., Any], *, counts_references: bool, **options: Any) -> Any:
    """`numba.njit`. A function that counts no references to arrays cannot make any."""
    return numba.njit(function, _nrt=counts_references, no_cfunc_wrapper=True, **options)


def value_of(array: Any) -> Any:
    """The LLVM value of an array that `context.make_array` has put together."""
    return array._getvalue()


def openmp_entry() -> Any:
    """`GOMP_parallel` of the very OpenMP library that torch runs on, or None where there is no such thing."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None
