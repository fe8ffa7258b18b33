"""Writing a model as an ONNX file, which is kept only if it answers as `predict` does."""

import logging
import subprocess
import sys
import warnings
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from pointweave.config.terms import MODEL_FILE
from pointweave.errors import PointweaveError, blaming, needing_extra
from pointweave.inference.export.check import Agreement, check_graph
from pointweave.inference.predictor import Predictor
from pointweave.io.atomic import atomic_path
from pointweave.models.checkpoint import Checkpoint, write_checkpoint
from pointweave.models.registry import module_of

__all__ = ["Agreement", "export"]


def export(checkpoint: Checkpoint, path: Path, *, overwrite: bool = False, portable: bool = False) -> Agreement:
    if path.suffix.lower() != ".onnx":
        raise PointweaveError(f"{path}: an exported model's name must end in .onnx")
    with needing_extra("export", "Exporting to ONNX"):
        for library in "onnx", "onnxruntime", "onnxscript":
            import_module(library)
    with blaming(path):
        _check_free(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            graph = (_build_here if module_of(checkpoint.card.network) else _build_apart)(checkpoint, portable)
            agreement = check_graph(graph, Predictor.of(checkpoint), portable)
            temporary.write_bytes(graph)
            _check_free(path, overwrite)  # One may have appeared meanwhile.
    return agreement


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise PointweaveError(f"{path}: is a folder")
    if path.exists() and not overwrite:
        raise PointweaveError(f"{path}: exists already; --overwrite replaces it")


def _build_here(checkpoint: Checkpoint, portable: bool) -> bytes:
    """For a user's network, whose class may exist only in this process."""
    from pointweave.inference.export.graph import build_graph

    on_cpu = replace(checkpoint, network=deepcopy(checkpoint.network).cpu())
    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)  # The exporter remarks on much that is no concern of the user's.
    try:
        with warnings.catch_warnings(action="ignore"), blaming("the exporter failed", Exception):
            return build_graph(on_cpu, portable)
    finally:
        logging.disable(silenced)


def _build_apart(checkpoint: Checkpoint, portable: bool) -> bytes:
    """In a process of its own, because tracing patches torch for all threads, and prints much."""
    with TemporaryDirectory() as folder:
        model, graph = Path(folder, MODEL_FILE), Path(folder, "graph.onnx")
        write_checkpoint(checkpoint, model)
        command = [sys.executable, "-P", "-m", "pointweave.inference.export.graph", str(model), str(graph)]
        command += ["--portable"] if portable else []
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode:  # A traceback names its first cause first.
            causes = [line for line in done.stderr.splitlines() if "Error: " in line and not line.startswith(" ")]
            raise PointweaveError(f"the exporter failed: {causes[0] if causes else f'exit status {done.returncode}'}")
        return graph.read_bytes()
