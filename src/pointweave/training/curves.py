"""Learning curves for TensorBoard."""

from pathlib import Path

from pointweave.errors import needing_extra


class Curves:
    def __init__(self, run: Path) -> None:
        with needing_extra("tensorboard", "--tensorboard"):
            from torch.utils.tensorboard import SummaryWriter
        self._folder = run / "tensorboard"
        self._open = SummaryWriter
        self._writer: SummaryWriter | None = None

    def add(self, row: dict[str, float]) -> None:
        # The purge hides what an overwritten run logged, or a killed one after its last save.
        self._writer = self._writer or self._open(str(self._folder), purge_step=int(row["epoch"]))
        for name in row.keys() - {"epoch"}:
            self._writer.add_scalar(name, row[name], row["epoch"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()
