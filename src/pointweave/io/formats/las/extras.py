"""Extra dimensions. laspy heeds only the first record that describes them, and forgets their no-data values."""

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr


def describe_all(header: laspy.LasHeader) -> None:
    """Give `header` the dimensions of all its Extra Bytes records, which it then holds as one."""
    records = [record for record in [*header.vlrs, *(header.evlrs or [])] if isinstance(record, ExtraBytesVlr)]
    if not records:
        return
    size = header.point_format.size
    point_format = laspy.PointFormat(header.point_format.id)
    for record in records:
        for description, dimension in zip(record.extra_bytes_structs, record.type_of_extra_dims(), strict=True):
            # Some programs repeat an earlier record, or leave a stale one.
            is_new = dimension.name not in point_format.dimension_names
            if is_new and point_format.size + dimension.type.itemsize <= size:
                dimension.no_data = description.no_data if description.data_type else None
                point_format.add_extra_dimension(dimension)
    if spare := size - point_format.size:
        point_format.add_extra_dimension(laspy.ExtraBytesParams("ExtraBytes", f"{spare}u1" if spare > 1 else "u1"))
    header.point_format = point_format
    if header.evlrs:
        header.evlrs.extract("ExtraBytesVlr")


def values_of(las: laspy.LasData, name: str) -> np.ndarray:
    """A field's scaled values, with NaN where it holds the value that it declares to be no data."""
    values = np.asarray(las[name])
    if name in las.point_format.extra_dimension_names:
        no_data = las.point_format.dimension_by_name(name).no_data
        if no_data is not None and (is_missing := las.points.array[name] == no_data).any():
            return np.where(is_missing, np.nan, values)
    return values


def declare_no_ranges(header: laspy.LasHeader) -> None:
    """laspy would give the first point's value as both the least and the greatest."""
    for record in header.vlrs.get("ExtraBytesVlr"):
        for description in record.extra_bytes_structs:
            if description.data_type:  # for raw bytes, `options` is their count
                description.options &= ~(ExtraBytesStruct.MIN_BIT_MASK | ExtraBytesStruct.MAX_BIT_MASK)
