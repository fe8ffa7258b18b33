"""A glTF file's JSON, and the arrays that it points to."""

import base64
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from pointweave.io.failures import Refusal, parsing_as
from pointweave.io.limits import check_complete, check_size

_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5124: "<i4", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}
_CHUNK_HEADER_SIZE = 8


def companions(path: Path) -> list[Path]:
    with parsing_as("a glTF file"):
        uris = [buffer.get("uri", "data:") for buffer in Document(path).json.get("buffers", [])]
        return [path.parent / unquote(uri) for uri in uris if not uri.startswith("data:")]


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffers: dict[int, bytes] = {}
        with path.open("rb") as file:
            start = file.read(20)
            if start.startswith(b"glTF"):
                check_complete(int.from_bytes(start[8:12], "little"), path.stat().st_size, "bytes")
                self.json: Any = json.loads(file.read(int.from_bytes(start[12:16], "little")))
            else:
                self.json = json.loads(start + file.read())
            self._binary_start = file.tell() + _CHUNK_HEADER_SIZE

    def count(self, accessor: int) -> int:
        """The rows of an array, without reading it."""
        return max(int(self.json["accessors"][accessor]["count"]), 0)

    def array(self, accessor: int) -> np.ndarray:
        """(rows, width), in the stored type."""
        entry = self.json["accessors"][accessor]
        kind = entry["componentType"]
        shape = (entry["count"], _WIDTHS[entry["type"]])
        check_size(4 * shape[0] * shape[1])
        values = self._view(entry, kind, shape) if "bufferView" in entry else np.zeros(shape, _TYPES[kind])
        if sparse := entry.get("sparse"):
            rows = self._view(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values = values.copy()
            values[rows[:, 0]] = self._view(sparse["values"], kind, (sparse["count"], shape[1]))
        return values

    def _view(self, place: Any, kind: int, shape: tuple[int, int]) -> np.ndarray:
        view = self.json["bufferViews"][place["bufferView"]]
        dtype = np.dtype(_TYPES[kind])
        data = memoryview(self._buffer(view["buffer"]))[view.get("byteOffset", 0) :][: view["byteLength"]]
        stride = view.get("byteStride") or shape[1] * dtype.itemsize
        start = place.get("byteOffset", 0)
        if min(stride, start) < 0:
            raise Refusal("is damaged: an array has a negative offset or stride")
        check_complete(start + (shape[0] - 1) * stride + shape[1] * dtype.itemsize, len(data), "bytes")
        return np.ndarray(shape, dtype, data, start, (stride, dtype.itemsize))

    def _buffer(self, index: int) -> bytes:
        if index not in self._buffers:
            self._buffers[index] = self._load(self.json["buffers"][index].get("uri"))
        return self._buffers[index]

    def _load(self, uri: str | None) -> bytes:
        if uri is None:
            with self.path.open("rb") as file:
                file.seek(self._binary_start)
                return file.read()
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        side = self.path.parent / unquote(uri)
        if not side.resolve().is_relative_to(self.path.parent.resolve()):
            raise Refusal(f"keeps its data in {uri}, outside its own folder")
        if not side.is_file():
            raise Refusal(f"keeps its data in {side.name}, which is missing")
        check_size(side.stat().st_size)
        return side.read_bytes()
