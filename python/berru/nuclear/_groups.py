"""Energy group structures, and moving sensitivities from one to another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Files round the same boundary differently; this is a relative distance, or one in lethargy.
_SAME_EDGE = 1e-4


@dataclass(frozen=True)
class Regrouping:
    """Shares of a response's summed absolute sensitivity that did not fall in one library group."""

    split: float
    outside: float


def is_group_structure(edges: NDArray[np.float64]) -> bool:
    """Whether the boundaries are finite, positive and strictly ascending."""
    return bool(np.isfinite(edges).all() and edges[0] > 0 and (edges[1:] > edges[:-1]).all())


def same_groups(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=_SAME_EDGE, atol=0)


def regroup(
    profiles: NDArray[np.float64], edges: NDArray[np.float64], new_edges: NDArray[np.float64]
) -> tuple[NDArray[np.float64], Regrouping]:
    """Move (k, G) sensitivities to the H groups of `new_edges`, giving (k, H).

    Sensitivities add when groups merge. A group that straddles a new boundary is divided in
    proportion to lethargy, and what lies outside the new range is dropped.
    """
    old = np.log(edges)
    new = _snap(np.log(new_edges), old)
    overlap = np.minimum.outer(old[1:], new[1:]) - np.maximum.outer(old[:-1], new[:-1])
    fractions = overlap.clip(min=0) / np.diff(old)[:, None]

    weight = np.abs(profiles).sum(axis=0)
    total = weight.sum() or 1.0
    is_split = ((fractions > 0) & (fractions < 1)).any(axis=1)
    inside = np.diff(old.clip(new[0], new[-1])) / np.diff(old)
    shares = Regrouping(float(weight[is_split].sum() / total), float(weight @ (1 - inside) / total))
    # einsum keeps this small product off the BLAS threads, which would contend with the core's.
    return np.einsum("kg,gh->kh", profiles, fractions), shares


def _snap(points: NDArray[np.float64], grid: NDArray[np.float64]) -> NDArray[np.float64]:
    nearest = grid[np.abs(np.subtract.outer(points, grid)).argmin(axis=1)]
    return np.where(np.abs(nearest - points) < _SAME_EDGE, nearest, points)
