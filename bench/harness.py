"""Times contenders in processes of their own, so that memory and thread pools are not shared."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Job = Callable[[], ArrayLike]
Contender = Callable[..., Job]
"""Does the untimed set-up on a case's inputs, and returns the job to time."""


@dataclass(frozen=True)
class Case:
    """`inputs()` is passed to each contender. Every peer's answer must equal berru's."""

    title: str
    inputs: Callable[[], tuple[Any, ...]]
    berru: Contender
    peers: tuple[Contender, ...] = ()
    tolerance: float | None = 1e-7
    """None where the peer is a yardstick that does another job."""
    cold: bool = False
    """Time only the first call in a process, `cold_runs` times over."""
    cold_runs: int = 5


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int
    answer: np.ndarray


def measure(case: Case, contender: Contender) -> Measurement:
    runs = []
    for _ in range(case.cold_runs if case.cold else 1):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            runs.append(pool.submit(_measure_here, case, contender).result())
    return min(runs, key=lambda run: run.seconds)


def _measure_here(case: Case, contender: Contender) -> Measurement:
    job, times = contender(*case.inputs()), []
    while not times or not (case.cold or _enough(times)):
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Measurement(min(times), peak * (1 if sys.platform == "darwin" else 1024), flat(answer))


def _enough(times: list[float]) -> bool:
    """The first call may compile, so it is never the only one."""
    return len(times) >= (3 if sum(times) < 20 else 2) and sum(times[1:]) >= 2


def flat(answer: Any) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in answer])


def require_agreement(case: Case, ours: Measurement, theirs: Measurement) -> None:
    if case.tolerance is not None:
        np.testing.assert_allclose(
            ours.answer, theirs.answer, case.tolerance, case.tolerance * 1e-3
        )
