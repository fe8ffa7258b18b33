"""The internals of Numba and torch that the kernels lean on. If one fails, mend ops/cpu/internals.py."""

import ctypes
import sys
import threading

import numba
import pytest
import torch

from pointweave.ops.cpu import internals, simd


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the kernels have threads of their own")
def test_torchs_openmp_runs_a_job_on_several_threads():
    parallel, seen = internals.openmp_entry(), set()
    assert parallel, "torch no longer exposes GOMP_parallel, so the kernels' threads would compete with its own"
    parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: seen.add(threading.get_ident())), None, 2, 0)
    assert len(seen) == 2


def test_numba_can_leave_out_reference_counts():
    def same(values):
        return values

    def counts(**options):
        compiled = internals.compile_function(same, no_cpython_wrapper=True, **options)
        compiled.compile(signature := (numba.float32[::1],))
        return "NRT_incref" in compiled.inspect_llvm(signature)

    assert counts(counts_references=True) and not counts(counts_references=False)


def test_numbas_extension_interface_gives_vectors_loops_and_stack_arrays():
    def twice_the_sum(values):
        sums = simd.on_stack(1)
        sums[0, simd.at(0, simd.LANES)] = 0
        for c in simd.lanes(len(values)):
            sums[0, simd.at(0, simd.LANES)] += values[c] * 2
        return simd.total(sums[0, simd.at(0, simd.LANES)])

    assert internals.compile_function(twice_the_sum, counts_references=False)(torch.arange(37.0).numpy()) == 36 * 37
