"""From a LAS or LAZ file to a table."""

from pathlib import Path

import laspy
import numpy as np

from pointweave.io import names, words
from pointweave.io.failures import parsing_as
from pointweave.io.formats.las import extras
from pointweave.io.formats.las.checks import check_chunks, check_record_counts
from pointweave.io.formats.las.systems import declared_axes
from pointweave.io.limits import check_complete, check_count
from pointweave.io.table import Table

WORDS_RECORD = "pointweave"
# lazrs returns wrong points from damaged data, where LASzip objects. LASzip also reads every version.
CODEC = laspy.LazBackend.Laszip


@np.errstate(invalid="ignore", over="ignore")
def read(path: Path) -> Table:
    check_record_counts(path)
    with path.open("rb") as file:
        with parsing_as("a LAS file"):
            reader = laspy.LasReader(file, laz_backend=CODEC)
        header = reader.header
        count = check_count(header.point_count)
        if header.are_points_compressed:
            with path.open("rb") as again, parsing_as("a LAS file"):
                check_chunks(again, header, path.stat().st_size)
        else:
            check_complete(count, max(path.stat().st_size - header.offset_to_point_data, 0) // header.point_format.size)
        with parsing_as("a LAS file"):
            # In chunks, so that a false count fails before it is allocated.
            chunks = [chunk.array for chunk in reader.chunk_iterator(1_000_000)]
    if not chunks:
        raise ValueError("holds no points")
    with parsing_as("a LAS file"):
        extras.describe_all(header)
    # Joined as bytes: NumPy copies records one field at a time.
    records = np.concatenate([chunk.view(np.uint8) for chunk in chunks]).view(header.point_format.dtype())
    check_complete(count, len(records))
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))

    # Extra dimensions come first, so that one called "Intensity" counts for more than the stock field.
    fields = [*names.XYZ, *las.point_format.extra_dimension_names, *list(las.point_format.standard_dimension_names)[3:]]
    columns = {name: extras.values_of(las, name) for name in fields}
    for name, scale, offset in zip(names.XYZ, header.scales, header.offsets, strict=True):
        if scale and 0 < abs(residue := np.rint(-offset / scale) * scale + offset) < abs(scale) * 1e-3:
            columns[name][columns[name] == residue] = 0  # a rounding error would hide the zeros of no return
    text = b"".join(record.record_data for record in header.vlrs if record.user_id == WORDS_RECORD)
    return Table(
        words.decode(columns, text.decode("latin-1").splitlines()),
        header=las,
        axes=declared_axes(path, header),
        withheld=columns["withheld"].astype(bool),
        las_classes=columns["classification"],
    )
