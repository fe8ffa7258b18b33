"""The report on one cloud or mesh."""

from pathlib import Path

import numpy as np

from pointweave.inspection.findings import Findings, check_spelling, noting_warnings, problem
from pointweave.io import Cloud, finite_rows, read


def inspect_file(path: Path, label: str | None) -> Findings:
    problems: list[Findings] = []
    with noting_warnings(problems):
        cloud = read(path, label=label)
    finite = cloud.points[finite_rows(cloud.points)]
    bounds = {"min": finite.min(axis=0).tolist(), "max": finite.max(axis=0).tolist()} if len(finite) else None
    if not bounds:
        problems.append(problem("no_points", "No point has three finite coordinates, so the file cannot be used."))
    elif bounds["min"] == bounds["max"]:
        problems.append(problem("no_shape", "All points lie in one place, so there is no shape to recognise."))
    if missing := bounds and len(cloud.points) - len(finite):
        message = (
            f"{missing:,} of the rows lack a coordinate, or repeat 0,0,0. They are not learnt from, and get no label."
        )
        problems.append(problem("not_finite", message))
    labels = _labels_of(cloud)
    return {
        "kind": "file",
        "path": str(path),
        "points": len(cloud.points),
        "finite_points": len(finite),
        "triangles": 0 if cloud.faces is None else len(cloud.faces),
        "bounds": bounds,
        "features": cloud.features,
        "fields": list(cloud.fields),
        "labels": labels,
        "problems": problems + check_spelling(labels["counts"] if labels else []),
    }


def _labels_of(cloud: Cloud) -> Findings | None:
    on, labels = ("triangles", cloud.face_labels) if cloud.labels is None else ("points", cloud.labels)
    if labels is None:
        return None
    values, uses = np.unique(labels, return_counts=True)
    counts = dict(zip(map(str, values.tolist()), uses.tolist(), strict=True))
    unlabelled = counts.pop("-1", 0) + counts.pop("", 0)
    return {"field": cloud.label_field, "on": on, "counts": counts, "unlabelled": unlabelled}
