"""The papers' tables and figures, as data."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from pointweave.errors import PointweaveError

_PAPERS = {"ct": "CT-block paper", "tce": "Channel-encoder paper"}


class Row(BaseModel, extra="forbid"):
    name: str
    train: dict[str, Any]
    test: dict[str, Any] = {}
    paper: dict[str, float] = {}
    by_category: list[float] = []

    def recipe(self, benchmark: str) -> str:
        """Baselines take the channel-encoder paper's recipes, which are DGCNN's."""
        return f"{'ct' if self.train['model'] == 'ctnet' else 'tce'}-{benchmark}"


class PaperTable(BaseModel, extra="forbid"):
    name: str
    title: str
    columns: dict[str, list[str]]  # The measures on each benchmark.
    rows: list[Row]
    categories: list[str] = []
    figure: Literal["networks", "errors", "sparsity"] | None = None

    @property
    def heading(self) -> str:
        paper, place = self.name.split("-")
        numbered = re.fullmatch(r"(\D+)(\d)", place)
        return f"{_PAPERS[paper]}{f', {numbered[1].title()} {numbered[2]}' if numbered else ''}: {self.title}"


def all_tables() -> dict[str, PaperTable]:
    tables = tomllib.loads(Path(__file__).with_name("tables.toml").read_text("utf-8"))
    return {name: PaperTable(name=name, **fields) for name, fields in tables.items()}


def find_table(name: str) -> PaperTable:
    if (table := all_tables().get(name.lower().replace("_", "-"))) is None:
        raise PointweaveError(f"there is no table {name!r}: choose from {', '.join(all_tables())}")
    return table
