"""A covariance after measurements: the prior minus a term of low rank, never formed."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _core
from .._arrays import Floats, Indices, as_slice, is_everything, zeros
from .._dense import lower_root, product, squared_norms
from .base import Covariance, Factor, with_width

_ROWS_AT_ONCE = 512


class Basis(NamedTuple):
    """Orthonormal directions in latent space that measurements have fixed."""

    rows: Floats
    rounding: float
    """How far the rows may be from orthonormal."""
    exact: bool
    """Whether some measurement had no error, so that a variance can become zero."""

    def remove_from(self, latent: Floats) -> Floats:
        """The part of each row that is orthogonal to the basis, accurate however small it is."""
        rest = zeros(len(latent), self.rows.shape[1])
        rest[:, : latent.shape[1]] = latent
        for _ in range(4):
            along = product(rest, self.rows.T)
            _core.add_product(-1.0, along, self.rows, rest)
            left = squared_norms(rest)
            if (squared_norms(along) * (self.rounding / 1e-13) ** 2 <= left).all():
                break
        if self.exact:
            rest[left < 1e-29 * squared_norms(latent)] = 0
        return rest


class Conditioned(Covariance):
    """F (I - W'W) F' for the prior's root F and the basis W. Its own root is F (I - W'W).

    Variances come from subtracting `explained`. Where that would leave under eight digits, as
    with a vague prior and precise data, they come from rows of the root instead.
    """

    def __init__(self, prior: Covariance, basis: Basis) -> None:
        self.prior, self.basis = prior, basis
        self.size, self.width = prior.size, basis.rows.shape[1]

    @classmethod
    def of(cls, prior: Covariance, basis: Basis) -> "Conditioned":
        """Successive updates lengthen one basis, which extends its Cholesky factor."""
        if not isinstance(prior, Conditioned):
            return cls(prior, basis)
        earlier = prior.basis
        rows = zeros(len(earlier.rows) + len(basis.rows), basis.rows.shape[1])
        rows[: len(earlier.rows), : prior.width] = earlier.rows
        rows[len(earlier.rows) :] = basis.rows
        rounding = max(earlier.rounding, basis.rounding, 1e-13)
        return cls(prior.prior, Basis(rows, rounding, earlier.exact or basis.exact))

    @cached_property
    def explained(self) -> Floats:
        """W F': the covariances of the whitened deviations with the variables."""
        return self.prior.root_times(self.basis.rows[:, : self.prior.width])

    @cached_property
    def diagonal(self) -> Floats:
        variances, cancelled = self._by_subtraction
        variances = variances.copy()
        for first in range(0, len(cancelled), _ROWS_AT_ONCE):
            indices = cancelled[first : first + _ROWS_AT_ONCE]
            variances[indices] = squared_norms(self.root_rows(indices))
        return variances

    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        rest = self.basis.remove_from(self.prior.times_root(rows))
        if out is None:
            return rest
        out[:] = rest
        return out

    def root_times(self, latent: Floats) -> Floats:
        return self._from_orthogonal(self.basis.remove_from(latent))

    def apply(self, rows: Floats) -> Floats:
        return self._from_orthogonal(self.times_root(rows))

    def rows(self, indices: Indices) -> Floats:
        explained = self.explained
        if np.isin(indices, self._by_subtraction[1]).any():
            return self._from_orthogonal(self.root_rows(indices))
        rows = self.prior.rows(indices)
        _core.add_product(-1.0, explained[:, indices].T, explained, rows)
        return rows

    def root_rows(self, indices: Indices) -> Floats:
        return self.basis.remove_from(self.prior.root_rows(indices))

    def submatrix(self, indices: Indices) -> "Conditioned":
        if is_everything(indices, self.size):
            return self
        some = Conditioned(self.prior.submatrix(indices), self.basis)
        if "explained" in vars(self):
            some.explained = self.explained[:, as_slice(indices)]
        return some

    def before_last(self, count: int) -> "Conditioned":
        """As it was before the last `count` measurements."""
        kept = len(self.basis.rows) - count
        earlier = Conditioned(self.prior, self.basis._replace(rows=self.basis.rows[:kept]))
        earlier.explained = self.explained[:kept]
        return earlier

    def dense(self) -> Floats:
        matrix = self.prior.dense()
        _core.add_gram(-1.0, self.explained.T, matrix)
        if len(cancelled := self._by_subtraction[1]):
            root = Factor(self.root_rows(cancelled))
            rows = self._from_orthogonal(root.root)
            rows[:, cancelled] = root.dense()
            matrix[cancelled], matrix[:, cancelled] = rows, rows.T
        return matrix

    def compact(self) -> Covariance:
        if self.width <= 2 * self.size + 16:
            return self
        return Factor(lower_root(self.root_rows(np.arange(self.size))))

    @cached_property
    def _by_subtraction(self) -> tuple[Floats, Indices]:
        before = self.prior.diagonal
        if "explained" in vars(self):
            after = before - squared_norms(self.explained.T)
        else:
            after = before - self.prior.root_times_squared(self.basis.rows[:, : self.prior.width])
        return after, np.flatnonzero(after < 1e8 * self.basis.rounding * before)

    def _from_orthogonal(self, latent: Floats) -> Floats:
        return self.prior.root_times(with_width(latent, self.prior.width))
