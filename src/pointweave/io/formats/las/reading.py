"""From a LAS or LAZ file to a table."""

from pathlib import Path

import laspy
import numpy as np

from pointweave.io import names, words
from pointweave.io.axes import Axes
from pointweave.io.failures import parsing_as
from pointweave.io.formats.las import extras
from pointweave.io.formats.las.records import check_body, opened, record_chunks
from pointweave.io.formats.las.systems import declared_axes
from pointweave.io.limits import check_count
from pointweave.io.table import Table

OUR_RECORDS = "pointweave"
WORDS_RECORD, ANSWERS_RECORD = (OUR_RECORDS, 1), (OUR_RECORDS, 2)


def read_header(path: Path) -> laspy.LasHeader:
    """With all its extra dimensions, and checked against the body."""
    with opened(path) as reader:
        header = reader.header
    if not header.point_count:
        raise ValueError("holds no points")
    check_body(path, header)
    with parsing_as("a LAS file"):
        extras.describe_all(header)
    return header


def read(path: Path) -> Table:
    with opened(path) as reader:
        check_count(reader.header.point_count)
    header = read_header(path)
    return table_of(np.concatenate(list(record_chunks(path))), header, declared_axes(path, header))


@np.errstate(invalid="ignore", over="ignore")
def table_of(records: np.ndarray, header: laspy.LasHeader, axes: Axes) -> Table:
    """Of all of a file's records, or of some."""
    records = records.reshape(-1).view(header.point_format.dtype())
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))

    # Extra dimensions come first, so that one called "Intensity" counts for more than the stock field.
    fields = [*names.XYZ, *las.point_format.extra_dimension_names, *list(las.point_format.standard_dimension_names)[3:]]
    columns = {name: extras.values_of(las, name) for name in fields}
    for name, scale, offset in zip(names.XYZ, header.scales, header.offsets, strict=True):
        if scale and 0 < abs(residue := np.rint(-offset / scale) * scale + offset) < abs(scale) * 1e-3:
            columns[name][columns[name] == residue] = 0  # a rounding error would hide the zeros of no return
    text = b"".join(record.record_data for record in header.vlrs if (record.user_id, record.record_id) == WORDS_RECORD)
    return Table(
        words.decode(columns, text.decode("latin-1").splitlines()),
        header=las,
        axes=axes,
        withheld=columns["withheld"].astype(bool),
        las_classes=columns["classification"],
    )
