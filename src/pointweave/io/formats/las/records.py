"""The point records of a LAS or LAZ file as bytes, a chunk at a time.

LASzip decodes on one thread, and holds Python's lock meanwhile. So several processes share a large file: each runs
this module, decodes every n-th chunk, and writes it to its standard output.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import laspy
import numpy as np

from pointweave.io.failures import parsing_as
from pointweave.io.formats.las.checks import check_chunks, check_record_counts
from pointweave.io.limits import check_complete

# lazrs returns wrong points from damaged data, where LASzip objects. LASzip also reads every version.
CODEC = laspy.LazBackend.Laszip
CHUNK = 500_000


@contextmanager
def opened(path: Path) -> Iterator[laspy.LasReader]:
    check_record_counts(path)
    with path.open("rb") as file:
        with parsing_as("a LAS file"):
            reader = laspy.LasReader(file, laz_backend=CODEC)
        yield reader


def check_body(path: Path, header: laspy.LasHeader) -> None:
    size = path.stat().st_size
    if header.are_points_compressed:
        with path.open("rb") as file, parsing_as("a LAS file"):
            check_chunks(file, header, size)
    else:
        check_complete(header.point_count, max(size - header.offset_to_point_data, 0) // header.point_format.size)


def next_records(reader: laspy.LasReader, count: int) -> np.ndarray:
    """(n, bytes of a record). NumPy copies bytes far faster than it does records."""
    with parsing_as("a LAS file"):
        return reader.read_points(count).array.view(np.uint8).reshape(-1, reader.header.point_format.size)


def record_chunks(path: Path, processes: int = 1) -> Iterator[np.ndarray]:
    """Of a file whose body has been checked. In chunks, a false count fails before it is allocated."""
    with opened(path) as reader:
        header = reader.header
        sizes = (min(CHUNK, header.point_count - first) for first in range(0, header.point_count, CHUNK))
        if processes > 1 and header.are_points_compressed and header.point_count > 2 * CHUNK and _can_seek(header):
            yield from _from_processes(path, sizes, header.point_format.size, processes)
            return
        for number, size in enumerate(sizes):
            if len(records := next_records(reader, size)) < size:
                check_complete(header.point_count, number * CHUNK + len(records))
            yield records


def _can_seek(header: laspy.LasHeader) -> bool:
    return bool(header.vlrs.get("LasZipVlr")[0].record_data[0] > 1)


def _from_processes(path: Path, sizes: Iterator[int], width: int, processes: int) -> Iterator[np.ndarray]:
    with ExitStack() as stack:
        decoders = []
        for place in range(processes):
            command = sys.executable, "-P", "-m", __name__, path, str(CHUNK), str(place), str(processes)
            decoder = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            decoders.append(stack.enter_context(decoder).stdout)
            stack.callback(decoder.kill)
        for number, size in enumerate(sizes):
            records = np.empty((size, width), np.uint8)
            if decoders[number % processes].readinto(records.data) < records.nbytes:  # type: ignore[union-attr]
                raise ValueError(f"is cut short or damaged, after its first {number * CHUNK:,} points")
            yield records


def _decode(path: Path, size: int, place: int, processes: int) -> None:
    with opened(path) as reader:
        for first in range(place * size, reader.header.point_count, processes * size):
            reader.seek(first)
            sys.stdout.buffer.write(next_records(reader, size).data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _decode(Path(sys.argv[1]), *map(int, sys.argv[2:]))
