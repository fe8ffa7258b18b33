"""The report on one cloud or mesh."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.inspection.findings import Findings, check_spelling, noting_warnings, problem
from pointweave.io import Cloud, finite_rows, read
from pointweave.io.scans import is_las, open_scan


def inspect_file(path: Path, label: str | None) -> Findings:
    problems: list[Findings] = []
    with noting_warnings(problems):
        chunks = open_scan(path, label).chunks() if is_las(path) else iter([read(path, label=label)])
        parts = [_part_of(cloud := chunk) for chunk in chunks]
    count, finite = sum(part.count for part in parts), sum(part.finite for part in parts)
    corners = np.concatenate([part.corners for part in parts])
    bounds = {"min": corners.min(axis=0).tolist(), "max": corners.max(axis=0).tolist()} if finite else None
    area = float(np.ptp(cloud.axes.lengths(corners)[:, :2], axis=0).prod()) * (cloud.unit or 1) ** 2 if finite else 0
    if not bounds:
        problems.append(problem("no_points", "No point has three finite coordinates, so the file cannot be used."))
    elif bounds["min"] == bounds["max"]:
        problems.append(problem("no_shape", "All points lie in one place, so there is no shape to recognise."))
    if missing := bounds and count - finite:
        message = (
            f"{missing:,} of the rows lack a coordinate, or repeat 0,0,0. They are not learnt from, and get no label."
        )
        problems.append(problem("not_finite", message))
    labels = _labels_of(cloud, sum((part.labels for part in parts), Counter()))
    return {
        "kind": "file",
        "path": str(path),
        "points": count,
        "finite_points": finite,
        "triangles": 0 if cloud.faces is None else len(cloud.faces),
        "bounds": bounds,
        "unit": cloud.unit,
        "density": finite / area if area else None,
        "features": list(dict.fromkeys(name for part in parts for name in part.features)),
        "fields": list(cloud.fields),
        "labels": labels,
        "problems": problems + check_spelling(labels["counts"] if labels else []),
    }


class _Part(NamedTuple):
    """What is kept of a chunk."""

    count: int  # type: ignore[assignment]
    finite: int
    corners: np.ndarray
    features: list[str]
    labels: Counter[int | str]


def _part_of(cloud: Cloud) -> _Part:
    finite = cloud.points[finite_rows(cloud.points)]
    corners = np.array([finite.min(axis=0), finite.max(axis=0)]) if len(finite) else finite
    labels = cloud.face_labels if cloud.labels is None else cloud.labels
    values, uses = np.unique([] if labels is None else labels, return_counts=True)
    counts = Counter(dict(zip(values.tolist(), uses.tolist(), strict=True)))
    return _Part(len(cloud.points), len(finite), corners, cloud.features, counts)


def _labels_of(cloud: Cloud, uses: Counter[int | str]) -> Findings | None:
    if not uses:
        return None
    counts = {str(label): uses[label] for label in sorted(uses)}
    unlabelled = counts.pop("-1", 0) + counts.pop("", 0)
    on = "triangles" if cloud.labels is None else "points"
    return {"field": cloud.label_field, "on": on, "counts": counts, "unlabelled": unlabelled}
