"""Covariances that exist only as the action of a root and of its transpose."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Floats, Indices, empty, is_everything, zeros
from .._dense import gram, squared_norms
from .._errors import InputError
from .._inputs import finite_floats, is_sparse
from .base import Covariance, Factor

_NUMBERS_AT_ONCE = 1 << 21
_MOST_ENTRIES_TO_VISIT = 1 << 30
_TRANSPOSE_ERROR = 1e-9


def batches(count: int, length: int) -> Iterator[slice]:
    """Runs of `count` vectors of this length, each small enough to keep as working space."""
    step = max(1, _NUMBERS_AT_ONCE // max(length, 1))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def unit_rows(indices: Indices, size: int) -> Floats:
    rows = zeros(len(indices), size)
    rows[np.arange(len(indices)), indices] = 1
    return rows


class Operator(Covariance):
    """Whatever needs entries of the root gets them by applying it to unit vectors."""

    @abstractmethod
    def _transposed(self, rows: Floats) -> Floats:
        """`rows @ F`."""

    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        if out is None:
            return self._transposed(rows)
        out[:] = self._transposed(rows)
        return out

    def root_times_squared(self, latent: Floats) -> Floats:
        total = np.zeros(self.size)
        for some in batches(len(latent), self.size):
            total += super().root_times_squared(latent[some])
        return total

    def root_rows(self, indices: Indices) -> Floats:
        out = empty(len(indices), self.width, what="Part of a covariance's root")
        for some in batches(len(indices), self.size):
            out[some] = self._transposed(unit_rows(indices[some], self.size))
        return out

    def submatrix(self, indices: Indices) -> Covariance:
        return self if is_everything(indices, self.size) else _OperatorRows(self, indices)

    def dense(self) -> Floats:
        return gram(self.root_rows(np.arange(self.size)))


class _OperatorRows(Operator):
    """Some of the variables of an `Operator`, on its latent variables."""

    def __init__(self, whole: Operator, indices: Indices) -> None:
        self.whole, self.indices = whole, indices
        self.size, self.width = len(indices), whole.width

    @cached_property
    def diagonal(self) -> Floats:
        if self.size * self.width <= 8 * _NUMBERS_AT_ONCE:
            return squared_norms(self.whole.root_rows(self.indices))
        return self.whole.diagonal[self.indices]

    def root_times(self, latent: Floats) -> Floats:
        return self.whole.root_times(latent)[:, self.indices]

    def _transposed(self, rows: Floats) -> Floats:
        spread = zeros(len(rows), self.whole.size)
        np.add.at(spread.T, self.indices, rows.T)
        return self.whole.times_root(spread)


class Repeated(Operator):
    """Independent copies of one covariance, in turn."""

    def __init__(self, each: Covariance, copies: int) -> None:
        self.each, self.copies = each, copies
        self.size, self.width = copies * each.size, copies * each.width

    @cached_property
    def diagonal(self) -> Floats:
        return np.tile(self.each.diagonal, self.copies)

    def root_times(self, latent: Floats) -> Floats:
        apart = latent.reshape(len(latent) * self.copies, self.each.width)
        return self.each.root_times(apart).reshape(len(latent), self.size)

    def _transposed(self, rows: Floats) -> Floats:
        apart = rows.reshape(len(rows) * self.copies, self.each.size)
        return self.each.times_root(apart).reshape(len(rows), self.width)


class _UserRoot(Operator):
    def __init__(
        self,
        shape: tuple[int, ...],
        width: int,
        root: Callable[[Floats], Any],
        transpose: Callable[[Floats], Any],
        variances: Floats | None,
    ) -> None:
        self.size, self.width = int(np.prod(shape)), width
        self._shape, self._root, self._transpose = shape, root, transpose
        self._variances = variances
        self._check()

    @cached_property
    def diagonal(self) -> Floats:
        if self._variances is not None:
            return self._variances
        if self.size * self.width > _MOST_ENTRIES_TO_VISIT:
            raise InputError(
                f"The variances of this root would take {self.width:,} applications of it. "
                "State them with from_root(..., std=), or select some of the values."
            )
        total = np.zeros(self.size)
        for some in batches(self.width, max(self.size, self.width)):
            total += self.root_times_squared(
                unit_rows(np.arange(some.start, some.stop), self.width)
            )
        return total

    def root_times(self, latent: Floats) -> Floats:
        return _each(self._root, latent, (self.width,), self.size, "root")

    def _transposed(self, rows: Floats) -> Floats:
        return _each(self._transpose, rows, self._shape, self.width, "transpose")

    def _check(self) -> None:
        rng = np.random.default_rng(0)
        latent, rows = rng.normal(size=(2, self.width)), rng.normal(size=(2, self.size))
        images = self.root_times(latent)
        # Scaled so that variables in small units count as much as the others.
        rows /= np.where(images.any(axis=0), np.abs(images).max(axis=0), np.inf)
        rows[:, ~images.any(axis=0)] = 1 / (np.abs(images).max() or 1)
        forward, backward = rows * images, self._transposed(rows) * latent
        left, right = forward.sum(axis=1), backward.sum(axis=1)
        if (np.abs(left - right) > _TRANSPOSE_ERROR * np.abs(forward).sum(axis=1)).any():
            raise InputError(
                "transpose is not the transpose of root, or root is not linear: for random u and "
                f"v, u . root(v) is {left[0]:.12g} and transpose(u) . v is {right[0]:.12g}."
            )
        if self._variances is not None:
            probes = np.unique(np.linspace(0, self.size - 1, 5).astype(np.int64))
            for index in probes:
                found = np.sqrt(squared_norms(self.root_rows(index[None]))[0])
                if abs(found - (stated := np.sqrt(self._variances[index]))) > 1e-6 * found:
                    raise InputError(
                        f"std is {stated:.9g} for value {index}, but root gives it {found:.9g}."
                    )


def from_user_root(
    shape: tuple[int, ...], root: Any, transpose: Any, variances: Floats | None
) -> Covariance:
    """From a matrix, a SciPy `LinearOperator`, or a function with its transpose."""
    size = int(np.prod(shape))
    if callable(root) and not hasattr(root, "rmatvec"):
        if not callable(transpose):
            raise InputError(f"transpose is {transpose!r}; a root that is a function needs one.")
        width = finite_floats(transpose(np.zeros(shape)), "transpose(x)").size
        return _UserRoot(shape, width, root, transpose, variances)
    if transpose is not None:
        raise InputError("transpose goes with a root that is a function; this root has its own.")
    if not (callable(root) or is_sparse(root)):
        root = finite_floats(root, "root")
    if len(root.shape) != 2 or root.shape[0] != size:
        raise InputError(f"root has shape {root.shape}; {size} values need ({size}, any width).")
    if callable(root):
        try:
            return _UserRoot((size,), root.shape[1], root.matvec, root.rmatvec, variances)
        except NotImplementedError:
            raise InputError("root is a LinearOperator without rmatvec, its transpose.") from None
    if variances is not None:
        raise InputError("std goes with a root that is an operator; a matrix gives its own.")
    if not is_sparse(root):
        return Factor(root.copy())
    root = root.tocsr(copy=True)
    root.data = finite_floats(root.data, "root.data")
    variances = np.asarray(root.multiply(root).sum(axis=1)).ravel()
    return _UserRoot((size,), root.shape[1], root.dot, root.T.dot, variances)


def _each(
    function: Callable[[Floats], Any], rows: Floats, shape: tuple[int, ...], size: int, name: str
) -> Floats:
    out = empty(len(rows), size)
    for row, target in zip(rows, out, strict=True):
        # A copy, since the function may work in place.
        image = finite_floats(function(row.reshape(shape).copy()), f"The result of {name}")
        if image.size != size:
            raise InputError(f"{name} returned {image.size} values; it must return {size}.")
        target[:] = image.ravel()
    return out
