"""Matrix products and linear systems."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from .._arrays import require_memory
from .._graph.node import matvec, solve
from .._inputs import is_sparse
from .array import UFUNCS, TracedArray, from_node, implements, lifted, operand
from .tape import Tape

# A dense matrix multiplies many columns as one sparse product, up to this many multiplications.
_MOST_REPEATED = 1 << 20


@implements(np.linalg.matmul)
def _matmul(tape: Tape, a: Any, b: Any) -> Any:
    a, b = (x if is_sparse(x) else operand(tape, x) for x in (a, b))
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not match in a matrix product")
    if not isinstance(a, TracedArray) and a.ndim == 2 >= b.ndim:
        result = _constant_times(tape, a, lifted(tape, b))
    elif not isinstance(b, TracedArray) and b.ndim == 2 >= a.ndim:
        result = _constant_times(tape, b.T, a.T).T
    elif b.ndim == 1:
        result = np.sum(operand(tape, a) * operand(tape, b), -1)
    elif a.ndim == 1:
        result = np.sum(a[:, None] * b, -2)
    else:
        result = np.sum(operand(tape, a)[..., None] * operand(tape, b)[..., None, :, :], -2)
    return result != 0 if a.dtype == b.dtype == bool else result


UFUNCS["matmul"] = _matmul


def _constant_times(tape: Tape, matrix: Any, x: TracedArray) -> Any:
    shape = (matrix.shape[0], *x.shape[1:])
    if 0 in shape or x.size == 0:
        return lifted(tape, np.zeros(shape))
    if (columns := x.size // len(x)) > 1:
        work = columns * matrix.size  # The size of a sparse matrix counts its entries.
        if not is_sparse(matrix) and work > _MOST_REPEATED:
            return np.stack([_constant_times(tape, matrix, column) for column in x.T], 1)
        from scipy.sparse import csr_array, eye_array, kron

        require_memory(4 * work, f"A product of shapes {matrix.shape} and {x.shape}")
        matrix = kron(csr_array(matrix), eye_array(columns), "csr")
    return from_node(tape, matvec(_snapshot(tape, matrix), x.node), shape)


def _snapshot(tape: Tape, matrix: Any) -> Any:
    if is_sparse(matrix):
        from scipy.sparse import csr_array

        matrix = csr_array(matrix, copy=True)
        matrix.data = operand(tape, matrix.data).astype(np.float64)
        matrix.sum_duplicates()
        parts = [matrix.data, matrix.indices, matrix.indptr]
    else:
        matrix = np.array(matrix, np.float64, order="C")
        parts = [matrix]
    return tape.matrices.setdefault((matrix.shape, *(part.tobytes() for part in parts)), matrix)


@implements(np.dot)
def _dot(tape: Tape, a: Any, b: Any) -> Any:
    a, b = operand(tape, a), operand(tape, b)
    if b.ndim > 2 and a.ndim:
        tape.refuse("On traced values, np.dot takes vectors and matrices. For stacks, write a @ b.")
    return _matmul(tape, a, b) if a.ndim and b.ndim else a * b


@implements(np.inner)
def _inner(tape: Tape, a: Any, b: Any) -> Any:
    a, b = operand(tape, a), operand(tape, b)
    return _dot(tape, a, b.T if a.ndim else b)


@implements(np.vdot)
def _vdot(tape: Tape, a: Any, b: Any) -> Any:
    return _matmul(tape, operand(tape, a).ravel(), operand(tape, b).ravel())


@implements(np.outer)
def _outer(tape: Tape, a: Any, b: Any) -> Any:
    return operand(tape, a).reshape(-1, 1) * operand(tape, b).ravel()


@implements(np.cross)
def _cross(tape: Tape, a: Any, b: Any) -> Any:
    a, b = operand(tape, a), operand(tape, b)
    if not a.shape[-1:] == b.shape[-1:] == (3,):
        tape.refuse(f"np.cross has shapes {a.shape} and {b.shape}; both must end in 3.")
    after, before = [1, 2, 0], [2, 0, 1]
    return a[..., after] * b[..., before] - a[..., before] * b[..., after]


@implements(np.convolve)
def _convolve(tape: Tape, a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((np.atleast_1d(operand(tape, x)) for x in (a, v)), key=len)
    m, n = len(short), len(long)
    spans = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}
    if mode not in spans or not short.ndim == long.ndim == 1 or m == 0:
        tape.refuse("np.convolve takes two vectors, and the mode 'full', 'same' or 'valid'.")
    first, count = spans[mode]
    padded = np.pad(long, m - 1)[first:]
    return reduce(add, (weight * padded[k : k + count] for k, weight in enumerate(short[::-1])))


@implements(np.linalg.solve)
def _solve(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lifted(tape, a), lifted(tape, b)
    if b.ndim not in (1, 2) or a.shape != (len(b), len(b)) or b.size == 0:
        tape.refuse(
            f"np.linalg.solve has shapes {a.shape} and {b.shape}; on traced values it needs "
            "(n, n), and (n,) or (n, k). Solve a stack of systems in a loop."
        )
    if b.ndim == 2:
        return np.stack([_solve(tape, a, column) for column in b.T], 1)
    return from_node(tape, solve(a.node, b.node), b.shape)


@implements(np.linalg.inv)
def _inv(tape: Tape, a: Any) -> Any:
    return _solve(tape, a, np.eye(len(a)))
