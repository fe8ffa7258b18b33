"""The classes and parts of the benchmarks, each in the order of its ids."""

from itertools import count


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


MODELNET10 = _words("bathtub bed chair desk dresser monitor night_stand sofa table toilet")
MODELNET40 = _words(
    "airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser flower_pot "
    "glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano plant radio range_hood sink sofa "
    "stairs stool table tent toilet tv_stand vase wardrobe xbox"
)
SCANOBJECTNN = _words("bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet")

_SHAPENETPART = [
    ("02691156", "airplane", "body wing tail engine"),
    ("02773838", "bag", "handle body"),
    ("02954340", "cap", "crown peak"),
    ("02958343", "car", "roof hood wheel body"),
    ("03001627", "chair", "back seat leg arm"),
    ("03261776", "earphone", "earcup headband wire"),
    ("03467517", "guitar", "head neck body"),
    ("03624134", "knife", "blade handle"),
    ("03636649", "lamp", "base shade bracket stem"),
    ("03642806", "laptop", "keyboard screen"),
    ("03790512", "motorbike", "tank seat wheel handle light frame"),
    ("03797390", "mug", "handle cup"),
    ("03948459", "pistol", "barrel handle trigger"),
    ("04099429", "rocket", "body fin nose"),
    ("04225987", "skateboard", "wheel deck belt"),
    ("04379243", "table", "top leg drawer"),
]
_ids = count()
SYNSETS = {synset: category for synset, category, _ in _SHAPENETPART}
PARTS = {category: tuple(next(_ids) for _ in _words(parts)) for _, category, parts in _SHAPENETPART}
PART_NAMES = dict(enumerate(f"{category}_{part}" for _, category, parts in _SHAPENETPART for part in _words(parts)))
