"""What tools call the columns that we understand."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pointweave.io.table import Columns

XYZ = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLOUR = ("red", "green", "blue")

# Each list runs from the surest spelling to the least sure.
_SPELLINGS = {
    "x": "x posx positionx xpos coordx xcoord xcoordinate pointx points0 easting east longitude lon long lng e",
    "y": "y posy positiony ypos coordy ycoord ycoordinate pointy points1 northing north latitude lat n",
    "z": "z posz positionz zpos coordz zcoord zcoordinate pointz points2 elevation elev altitude alt height h",
    "nx": "nx normalx normalsx xnormal normx normals0",
    "ny": "ny normaly normalsy ynormal normy normals1",
    "nz": "nz normalz normalsz znormal normz normals2",
    "red": "red r rf diffusered colorred colourred colorr",
    "green": "green g gf diffusegreen colorgreen colourgreen colorg",
    "blue": "blue b bf diffuseblue colorblue colourblue colorb",
    "intensity": "intensity intensities reflectance reflectivity",
    "label": "label labels labelid part parts partid partlabel pid segment segment20 segment200 "
    "segmentid segmentation seg semantic semanticlabel semlabel class classes classid classlabel semclass "
    "classification",
}
# Round and square brackets, also as East Asian keyboards type them.
UNITS = re.compile(r"\s?(\([^()]*\)|\[[^\[\]]*\]|\uff08[^\uff08\uff09]*\uff09|\uff3b[^\uff3b\uff3d]*\uff3d)")
_UNIT_SUFFIX = re.compile(r"[\s_]([mck]?m|ft|feet|deg)$", re.IGNORECASE)


@lru_cache(maxsize=1024)
def key(name: str) -> str:
    """A name without its case, units, punctuation, or the prefix that CloudCompare gives it."""
    return re.sub(r"^scalar|[\W_]", "", UNITS.sub("", name).casefold())


def unit_of(name: str) -> str:
    """The "ft" of `X (ft)` or `x_ft`, or "" where a name gives no unit."""
    found = UNITS.search(name) or _UNIT_SUFFIX.search(name)
    return re.sub(r"[^a-z°]", "", found[1].lower()) if found else ""


def find(role: str, names: Iterable[str]) -> str | None:
    """The one of `names` that best means `role`."""
    names = list(names)[::-1]
    by_key = {key(name): name for name in names}
    if role in XYZ and role not in by_key:
        by_key = {key(_UNIT_SUFFIX.sub("", name)): name for name in names} | by_key
    return next((by_key[spelling] for spelling in _SPELLINGS[role].split() if spelling in by_key), None)


def find_all(roles: Iterable[str], names: Iterable[str]) -> list[str]:
    """A name for each of `roles`, or nothing if one is missing."""
    found = [find(role, names) for role in roles]
    return [name for name in found if name] if all(found) else []


def is_feature(name: str) -> bool:
    return any(find(role, [name]) for role in (*NORMALS, *COLOUR, "intensity"))


def placeholder(index: int) -> str:
    """The name of a column that has none. People count columns from 1."""
    return f"column{index + 1}"


def is_placeholder(name: str) -> bool:
    return name.startswith("column") and name[6:].isdecimal()


def positional(count: int) -> list[str]:
    return [*XYZ, *map(placeholder, range(3, count))]


def distinct(names: Iterable[str]) -> list[str]:
    """`names`, with an empty or repeated one told apart by its position."""
    seen: dict[str, None] = {}
    for index, name in enumerate(names):
        name = name or placeholder(index)
        while name in seen:
            name = f"{name}_{index + 1}"
        seen[name] = None
    return list(seen)


def without_colons(columns: Columns) -> Columns:
    """E57 has them in the names of its extensions, but PDAL refuses such a file and laspy cannot write one."""
    return dict(zip(distinct(name.replace(":", "_") for name in columns), columns.values(), strict=True))


def without_blanks(columns: Columns) -> Columns:
    """For formats whose headers part their names with blanks."""
    return dict(zip(distinct("_".join(name.split()) for name in columns), columns.values(), strict=True))
