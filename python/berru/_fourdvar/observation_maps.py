"""The ways to say how values relate to a state: by flat index, or through an operator."""

from typing import Any

import numpy as np

from .._arrays import Indices
from .._errors import InputError
from .._graph.node import Node, matvec
from .._inputs import finite_floats, is_sparse
from .._tracing import Argument, trace


def checked_index(index: Any, operator: Any, count: int, of: str) -> Indices | None:
    """The flat indices, if any, of `count` values. It shares memory with `index` where it can."""
    if index is not None and operator is not None:
        raise InputError("Give index or operator, not both; an operator can index for itself.")
    if not (operator is None or callable(operator) or getattr(operator, "ndim", None) == 2):
        raise InputError(f"operator must be a function or a 2-D array, not {operator!r}.")
    if index is None:
        return None
    rule = "index must hold whole numbers into the flat state"
    try:
        array = np.asarray(index)
    except ValueError:
        raise InputError(f"{rule}, in a rectangular array.") from None
    if array.size and array.dtype.kind not in "iu":
        advice = " For a mask, use np.flatnonzero." if array.dtype.kind == "b" else ""
        got = repr(index) if array.ndim == 0 else array.dtype.name
        raise InputError(f"{rule}, not {got}.{advice}")
    if array.size != count:
        raise InputError(f"index has {array.size:,} entries, and {of} has {count:,} values.")
    flat = array.astype(np.int64, copy=False).ravel()
    if count and flat.min() < 0:
        raise InputError(f"index holds {flat.min()}; indices into the flat state start at 0.")
    return flat


def require_inside(highest: int, size: int, what: str) -> None:
    if highest >= size:
        raise InputError(
            f"{what} has the index {highest}; the flat state's indices end at {size - 1}."
        )


def applied(operator: Any, argument: Argument, what: str) -> tuple[Node, tuple[int, ...]]:
    """The graph and shape of a function of `argument`, or of a matrix times its flat values."""
    if callable(operator):
        traced = trace(operator, argument, what=what)
        return traced.node, traced.shape
    if operator.shape[1] != argument.node.size:
        raise InputError(
            f"{what} has shape {operator.shape}; it needs {argument.node.size:,} columns."
        )
    if is_sparse(operator):
        from scipy.sparse import csr_array

        matrix: Any = csr_array(operator, copy=True)
        matrix.data = finite_floats(matrix.data, f"{what}.data")
    else:
        matrix = finite_floats(operator, what).copy()
    return matvec(matrix, argument.node), (matrix.shape[0],)
