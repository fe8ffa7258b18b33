"""What is predicted, and how it is scored. One file a task."""

from pointweave.data.samples import Sample
from pointweave.errors import PointweaveError
from pointweave.tasks.classes import Classification
from pointweave.tasks.objects import ObjectTask
from pointweave.tasks.parts import Segmentation
from pointweave.tasks.task import Task

__all__ = ["TASKS", "ObjectTask", "Task", "infer_task"]

# Those on single objects. A scene's is in `scenes`.
TASKS: dict[str, type[ObjectTask]] = {task.name: task for task in (Classification, Segmentation)}


def infer_task(samples: list[Sample]) -> type[ObjectTask]:
    """Labels that vary within files mean segmentation. Where class folders fit as well, ask."""
    varied = [sample for sample in samples if len(sample.labels) > 1]
    has_classes = len({sample.entry.group for sample in samples}) > 1
    if not varied and (has_classes or not any(sample.labels for sample in samples)):
        return Classification
    stock = all(str(sample.label_field).casefold().endswith("classification") for sample in varied)
    if has_classes and (stock or not all(sample.labels for sample in samples)):
        raise PointweaveError(
            f"the task is unclear: the folders may be classes, but {varied[0].entry.name} also labels its points "
            f"(in {varied[0].label_field!r}); give --task classification or --task segmentation"
        )
    return Segmentation
