"""A covariance that is computed on first use, since many callers want only the mean."""

from collections.abc import Callable
from functools import cached_property

from .._arrays import Floats, Indices
from .base import Covariance


class Deferred(Covariance):
    def __init__(self, size: int, compute: Callable[[], Covariance]) -> None:
        self.size, self._compute = size, compute

    @cached_property
    def _computed(self) -> Covariance:
        return self._compute()

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        return self._computed.width

    @property
    def diagonal(self) -> Floats:
        return self._computed.diagonal

    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        return self._computed.times_root(rows, out)

    def root_times(self, latent: Floats) -> Floats:
        return self._computed.root_times(latent)

    def root_rows(self, indices: Indices) -> Floats:
        return self._computed.root_rows(indices)

    def submatrix(self, indices: Indices) -> Covariance:
        return self._computed.submatrix(indices)

    def dense(self) -> Floats:
        return self._computed.dense()

    def __getstate__(self) -> dict[str, object]:
        """The recipe may hold compiled code, so a pickle has its result instead."""
        return {"size": self.size, "_computed": self._computed}

    def compact(self) -> Covariance:
        return self._computed.compact()
