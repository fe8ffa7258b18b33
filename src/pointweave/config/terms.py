"""The names, limits and types that the whole package shares."""

import re
from typing import Any, Literal

FORMAT_VERSION = 2
MAX_CLASSES = 10_000
MAX_NETWORK_POINTS = 65_536
OUTPUT_FOLDER, OUTPUT_MARK = "predictions", "_labelled"  # How `predict` names what it writes.
OUTPUT_NAME = re.compile(rf"(.+){OUTPUT_MARK}(_\d+)?\.\w+")
MODEL_FILE, STATE_FILE, CURVES_FILE = "model.safetensors", "state.safetensors", "metrics.csv"  # In a run folder.
NAMES_FILE = "labels.json"  # In a data folder.
FORMER_CLASSES = "original_classification"  # Where a classified LAS file keeps the classes that it came with.
LAS_UNCLASSIFIED, LAS_NOISE = 0, (7, 18)
LAS_OTHER, LAS_GROUND = 1, 2  # A finished tile has "other" in class 1, and a partly labelled one "not yet labelled".
CELLS_PER_UNIT = 64  # A network gets a scene's coordinates in this unit, so that a crop is about as large as an object.
FLOOR_SCALES = 0, 2, 6, 16, 32  # A point's height is taken above the floor in windows of these radii, in columns.
# The turn that takes each up axis to Z: for the new x, y and z, the old axis and its sign.
UPRIGHT = {
    "x": ([2, 1, 0], [-1, 1, 1]),
    "y": ([0, 2, 1], [1, -1, 1]),
    "z": ([0, 1, 2], [1, 1, 1]),
    "-x": ([2, 1, 0], [1, 1, -1]),
    "-y": ([0, 2, 1], [1, 1, -1]),
    "-z": ([0, 1, 2], [1, -1, -1]),
}

TaskName = Literal["classification", "segmentation", "scene"]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Rotation = Literal["none", "up", "any"]
Precision = Literal["fp32", "bf16", "fp16"]
Label = int | str  # As it stands in users' files.
Scores = dict[str, Any]
Option = Any  # The value of a network's keyword: anything that JSON holds.
SCORE_TITLES = {
    "miou": "mIoU",
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean class accuracy",
    "instance_miou": "instance mIoU",
    "class_miou": "class mIoU",
}
SCORE_TABLES = {
    "class_accuracy": "Accuracy by class",
    "category_miou": "mIoU by category",
    "part_iou": "IoU by part",
    "class_iou": "IoU by class",
}
# What is told, and of what.
TASK_NOUNS = {"classification": ("class", "cloud"), "segmentation": ("part", "point"), "scene": ("class", "point")}

FEATURE_WIDTHS = {"normals": 3, "colour": 3, "returns": 3, "intensity": 1}  # In the order of the network's channels.
