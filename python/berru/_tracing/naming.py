"""Indexing parameters by name, as in `p["R0"]`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Floats
from .._names import Axis


def parameter_axis(size: int, names: Sequence[str] | None) -> Axis:
    return Axis(size, None if names is None else tuple(names), "parameter")


def by_position(key: Any, axis: Axis | None) -> Any:
    """An index, with a name or a list of names replaced by positions."""
    if isinstance(key, str):
        return (axis or parameter_axis(0, None)).position(key, "The index")
    if isinstance(key, list) and key and isinstance(key[0], str):
        return (axis or parameter_axis(0, None)).positions(key, "The index")
    return key


class _Named(np.ndarray[Any, np.dtype[np.float64]]):
    """Whatever is computed or sliced from it is a plain array."""

    axis: Axis | None = None

    @property
    def _names(self) -> Sequence[str] | None:
        return self.axis.names if self.axis else None

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[by_position(key, self.axis)]

    def __setitem__(self, key: Any, value: Any) -> None:
        np.asarray(self)[by_position(key, self.axis)] = value

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (np.asarray(self), self._names)

    def copy(self, order: Any = "C") -> Any:
        return named(self, self._names)


def named(values: Any, names: Sequence[str] | None) -> Floats:
    """A copy of the values that takes names as indices too."""
    array = np.array(values, np.float64)
    if names is None:
        return array
    view = array.view(_Named)
    view.axis = parameter_axis(array.size, names)
    return view
