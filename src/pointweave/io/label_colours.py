"""The colour of each label."""

import colorsys
import zlib

# LAS's ground, three heights of vegetation, building and water look as they do on maps. 0 would look like building.
_MAP_COLOURS: dict[int | str, tuple[int, int, int]] = {
    0: (150, 80, 205),
    2: (208, 178, 130),
    3: (220, 232, 110),
    4: (140, 165, 35),
    5: (40, 130, 70),
    6: (215, 70, 50),
    9: (70, 200, 235),
}


def label_colour(label: int | str) -> tuple[int, ...]:
    """A label's red, green and blue: the same in every file, far from those of nearby ids, and grey for none."""
    if label in (-1, ""):
        return 128, 128, 128
    if label in _MAP_COLOURS:
        return _MAP_COLOURS[label]
    number = zlib.crc32(label.encode()) if isinstance(label, str) else label
    golden_turn = 0.618033988749895
    shade = colorsys.hsv_to_rgb(number * golden_turn % 1, (0.85, 0.6)[number % 2], (0.95, 0.8, 0.65)[number % 3])
    return tuple(round(255 * part) for part in shade)
