"""A progress bar that costs nothing until the work has proved slow."""

import sys
import time
from typing import Any

_SECONDS_BEFORE_PROGRESS = 2.0


class Progress:
    def __init__(self, unit: str, total: int | None = None) -> None:
        self._unit, self._total, self._done = unit, total, 0
        self._due = time.monotonic() + _SECONDS_BEFORE_PROGRESS
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, more: int) -> None:
        self._total = (self._total or 0) + more
        if self._bar is not None:
            self._bar.total = self._total

    def update(self, count: int = 1, **figures: float) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.set_postfix(figures, refresh=False)
            self._bar.update(count)
        elif time.monotonic() > self._due:
            from tqdm.auto import tqdm

            # With None, tqdm hides itself unless it writes to a terminal, which a notebook is not.
            hidden = False if "ipykernel" in sys.modules else None
            self._bar = tqdm(
                total=self._total, initial=self._done, unit=self._unit, leave=False, disable=hidden
            )
