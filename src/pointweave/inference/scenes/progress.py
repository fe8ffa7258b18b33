"""How far a survey has come: a bar on a terminal, and a line now and then in a log."""

import time
from pathlib import Path
from typing import Self

from pointweave.terminal import counted, duration, progress_bar, say

_QUIET_SECONDS = 30


class SurveyProgress:
    """It counts points, as tiles differ in size."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar = progress_bar(shown)
        self._task = self._bar.add_task("Labelling", total=None)
        self._waiting: dict[Path, int] = {}
        self._tiles = self._points = self._finished = self._labelled = 0
        self._began = self._spoke = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.stop()

    def expect(self, sizes: dict[Path, int]) -> None:
        self._waiting, self._tiles, self._points = dict(sizes), len(sizes), sum(sizes.values())
        self._began = time.monotonic()
        self._bar.update(self._task, total=self._points)

    def advance(self, points: int) -> None:
        self._labelled += points
        done, now = max(self._labelled, self._finished), time.monotonic()
        self._bar.update(self._task, completed=done)
        if not done:  # A large tile is read for long before any point is labelled, which would spoil an estimate.
            self._spoke = now
        if self._shown and self._bar.disable and done < self._points and now > self._spoke + _QUIET_SECONDS:
            self._spoke = now
            left = duration((now - self._began) * (self._points - done) / done)
            say(f"{done / self._points:.0%} of the points, {counted(len(self._waiting), 'tile')} to go, {left} left")

    def finish(self, file: Path) -> None:
        self._finished += self._waiting.pop(file, 0)
        self.advance(0)
