"""The official benchmarks. Importing this is cheap, and downloads nothing."""

from pointweave.data.benchmarks.catalogue import BENCHMARKS, Benchmark, canonical_name

__all__ = ["BENCHMARKS", "Benchmark", "canonical_name"]
