"""Running a function at many points: through an executor, with a progress bar, each point once."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Floats, require_memory
from .._progress import Progress

Move = tuple[tuple[int, float], ...]
"""The coordinates that differ from the centre, in ascending order, each with its offset."""
Outcome = Callable[[], Any]
"""Returns what a run returned, or raises what it raised."""

# Enough to keep a cluster busy, without holding every point of a large campaign in memory.
_MOST_PENDING = 1024


class Runs:
    """The responses around a centre. `evaluate` gives them for each of several offsets from it."""

    def __init__(
        self, centre: Floats, size: int, evaluate: Callable[[Iterable[Floats]], Iterable[Floats]]
    ) -> None:
        self.centre, self._size, self._evaluate = centre, size, evaluate
        self._changes: dict[Move, Floats] = {(): np.zeros_like(centre)}
        self.largest_change = np.zeros_like(centre)
        self._progress = Progress("run", 0)

    def __enter__(self) -> "Runs":
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.close()

    def __len__(self) -> int:
        return len(self._changes)

    def changes(self, moves: Sequence[Move]) -> Floats:
        """The responses after each move, less those at the centre, as (moves, m)."""
        new = [move for move in dict.fromkeys(moves) if move not in self._changes]
        count = (len(self) + len(new) + len(moves)) * len(self.centre)
        require_memory(count, f"Keeping the responses of {len(self) + len(new):,} runs")
        self._progress.expect(len(new))
        for move, value in zip(new, self._evaluate(map(self._offsets, new)), strict=True):
            self._changes[move] = change = value - self.centre
            np.maximum(self.largest_change, np.abs(change), out=self.largest_change)
            self._progress.update()
        return np.array([self._changes[move] for move in moves])

    def _offsets(self, move: Move) -> Floats:
        offsets = np.zeros(self._size)
        for coordinate, offset in move:
            offsets[coordinate] = offset
        return offsets


def outcomes(
    function: Callable[[Floats], Any], points: Iterable[Floats], executor: Executor | None
) -> Generator[tuple[Floats, Outcome], None, None]:
    """Each point with its outcome, in order. Closing this cancels the runs that have not begun."""
    if executor is None:
        yield from ((point, partial(function, point)) for point in points)
        return
    pending = deque[tuple[Floats, Future[Any]]]()

    def drained(left: int) -> Iterator[tuple[Floats, Outcome]]:
        while len(pending) > left:
            point, future = pending.popleft()
            yield point, future.result

    try:
        for point in points:
            pending.append((point, executor.submit(function, point)))
            yield from drained(_MOST_PENDING)
        yield from drained(0)
    finally:
        for _, future in pending:
            future.cancel()
