"""Sparse matrices times traced numbers, as in `p[0] * laplacian @ x`, which stay sparse."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from .._inputs import is_sparse
from .array import lifted
from .tape import Tape


def scaled(tape: Tape, a: Any, b: Any) -> Any:
    """`a * b`, where one of them is a sparse matrix."""
    from scipy.sparse import spmatrix

    matrix, other = (a, b) if is_sparse(a) else (b, a)
    if np.ndim(other) == 0:
        return SparseSum(tape, [(other.copy(), matrix.copy())])
    if not isinstance(matrix, spmatrix):
        tape.refuse("A sparse array times a traced array is not traced. Write w * (A @ x).")
    return np.matmul(a, b)  # That is what * means to SciPy's older matrix classes.


class SparseSum:
    """A sum of terms, each a number times a constant sparse matrix."""

    __array_ufunc__ = None  # Arrays then leave their operators to this class.

    def __init__(self, tape: Tape, terms: list[tuple[Any, Any]]) -> None:
        self._tape, self._terms = tape, terms

    @property
    def shape(self) -> tuple[int, ...]:
        return self._terms[0][1].shape

    @property
    def T(self) -> "SparseSum":
        return SparseSum(self._tape, [(factor, matrix.T) for factor, matrix in self._terms])

    def __matmul__(self, x: Any) -> Any:
        x = lifted(self._tape, x)
        return reduce(add, (factor * (matrix @ x) for factor, matrix in self._terms))

    dot = __matmul__

    def __rmatmul__(self, x: Any) -> Any:
        x = lifted(self._tape, x)
        return reduce(add, (factor * (x @ matrix) for factor, matrix in self._terms))

    def __mul__(self, number: Any) -> "SparseSum":
        if np.ndim(number) or isinstance(number, SparseSum):
            self._tape.refuse("A scaled sparse matrix multiplies an array only with @.")
        return SparseSum(self._tape, [(factor * number, matrix) for factor, matrix in self._terms])

    def __truediv__(self, number: Any) -> "SparseSum":
        return self * (1 / number)

    def __neg__(self) -> "SparseSum":
        return self * -1

    def __add__(self, other: Any) -> "SparseSum":
        if not (is_sparse(other) or isinstance(other, SparseSum)) or other.shape != self.shape:
            self._tape.refuse(
                "A scaled sparse matrix adds only to sparse matrices of its shape. "
                "Multiply each by the vector first, as in k * (A @ x) + B @ x."
            )
        terms = other._terms if isinstance(other, SparseSum) else [(1.0, other.copy())]
        return SparseSum(self._tape, self._terms + terms)

    def __sub__(self, other: Any) -> "SparseSum":
        return self + -other

    def __rsub__(self, other: Any) -> "SparseSum":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__
