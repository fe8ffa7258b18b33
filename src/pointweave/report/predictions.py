"""The report of a round of predictions."""

import os
from dataclasses import replace
from typing import Any

from pointweave.config import ModelCard
from pointweave.errors import PointweaveError
from pointweave.report.page import report_path, write_report
from pointweave.report.records import Case, FileRow, Report, keep_worst
from pointweave.terminal import counted


class PredictionPage:
    """Gathers a row for every file and the least sure few clouds, as the answers come."""

    def __init__(self, card: ModelCard, path: str | os.PathLike[str]) -> None:
        self._card = card
        self._path = report_path(path)
        self._cases: list[Case] = []
        self._files: list[FileRow] = []

    def add(self, source: object, outcome: Case | PointweaveError | None, **columns: Any) -> None:
        """A source's answer, or why it has none. `columns` are further fields of its `FileRow`, such as `output`."""
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"array {len(self._files) + 1}"
        if isinstance(outcome, Case):
            keep_worst(self._cases, case := replace(outcome, name=name))
            row = FileRow.of(case, self._card.vocabulary.names)
        else:
            row = FileRow.failed(name, outcome) if outcome else FileRow(name)
        self._files.append(replace(row, **columns))

    def write(self) -> None:
        failures = sum(row.problem is not None for row in self._files)
        source = counted(len(self._files) - failures, "cloud") + (f", and {failures:,} that failed" if failures else "")
        write_report(Report("Predictions", self._card, source, cases=self._cases, files=self._files), self._path)
