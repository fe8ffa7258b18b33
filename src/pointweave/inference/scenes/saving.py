"""Writing a scan with a model's answers: into `classification` for LAS and LAZ, and into `label` for the rest."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pointweave.data.seal import job_bits, labels_checksum, sealed
from pointweave.errors import naming
from pointweave.inference.scenes.relabelling import Former, Saving, final_labels
from pointweave.io import write
from pointweave.io.atomic import atomic_path
from pointweave.io.scans import Scan, is_las, open_scan

type Answers = Iterable[tuple[np.ndarray, np.ndarray]]  # Class numbers and confidence, for each chunk of a scan.


def save_scan(
    path: Path,
    scan: Scan,
    answers: Answers,
    saving: Saving,
    job: bytes | None,
    records: Iterable[np.ndarray] | None = None,
    temp_dir: Path | None = None,
) -> None:
    """`job` is a digest that marks the file as a model's work. `records` are a LAS file's, where they are at hand."""
    saving.check(scan, path.suffix)
    if is_las(path) and scan.header:
        _save_las(path, scan, scan.records() if records is None else records, answers, saving, job)
        return
    cloud = scan.whole()
    numbers, confidence = map(np.concatenate, zip(*answers, strict=True))
    if not is_las(path):
        labels, confidence = final_labels(Former.of(cloud), numbers, confidence, saving, scan.name)
        if job:
            confidence = sealed(confidence, np.append(labels_checksum(labels), job_bits(job)))
        write(path, cloud, labels, confidence, colour=saving.colour)
        return
    with naming(path), TemporaryDirectory(prefix=".", dir=temp_dir) as folder:
        write(plain := Path(folder, "plain.las"), cloud)
        converted = open_scan(plain)
        _save_las(path, converted, converted.records(), in_chunks(numbers, confidence), saving, job)


def in_chunks(numbers: np.ndarray, confidence: np.ndarray) -> Answers:
    """As a LAS file's records come."""
    from pointweave.io.formats.las.records import CHUNK

    cuts = range(CHUNK, len(numbers), CHUNK)
    return zip(np.split(numbers, cuts), np.split(confidence, cuts), strict=True)


def _save_las(
    path: Path, scan: Scan, records: Iterable[np.ndarray], answers: Answers, saving: Saving, job: bytes | None
) -> None:
    from pointweave.io.formats.las.classifying import Classified, classes_of, largest_class, write_classified

    ids = saving.las_ids(largest_class(scan.header), scan.name).astype(np.uint8)
    stays = saving.is_kept(np.arange(256), True, scan.name)

    def chunks() -> Iterator[Classified]:
        for own, (numbers, confidence) in zip(records, answers, strict=True):
            former = classes_of(own, scan.header)
            is_kept = stays[former] | (numbers < 0)
            yield Classified(own, np.where(is_kept, former, ids[numbers]), np.where(is_kept, 0, confidence))

    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            write_classified(temporary, scan.header, chunks(), job)
