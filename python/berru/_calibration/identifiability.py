"""Naming the combinations of parameters that the data do not determine."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from .._arrays import Floats
from .._errors import InputError
from .._names import Key
from .coordinates import Coordinates
from .problem import SINGULAR, Point

Combination = dict[Key, float]

# The data narrow the prior by under 5% along a direction whose singular value is below this.
_UNINFORMED = 0.33
# Without a prior: a combination this much less certain than its parameters would be alone.
_COLLINEAR = 1e-5
_MOST_SHOWN = 5


def is_singular(point: Point) -> bool:
    return bool(len(_weak_directions(point.balanced[0], SINGULAR)))


def require_identified(coordinates: Coordinates, point: Point) -> None:
    if coordinates.prior is None and (found := _collinear(coordinates, point, SINGULAR)):
        raise InputError(
            f"The data cannot identify {described(found)}: the responses do not change that way "
            "where the search ended. Fix a parameter, give a prior, or try another start."
        )


def unidentified(coordinates: Coordinates, point: Point) -> list[Combination]:
    """Changes of the parameters that the data hardly see."""
    tangent = coordinates.tangent(point.p)
    if coordinates.prior is None:
        found = _collinear(coordinates, point, _COLLINEAR)
        # A positive parameter that is not even known within a factor of e.
        vague = np.linalg.norm(coordinates.basis @ point.root, axis=1) > 1
        labels = coordinates.axis.labels(np.flatnonzero(vague & coordinates.positive))
        return found + [{key: 1.0} for key in labels if not any(key in c for c in found)]
    root = np.linalg.inv(coordinates.penalty)  # The identity, but for bounded parameters.
    weak = _weak_directions(point.jacobian[: len(point.slopes)] @ root, _UNINFORMED)
    tangent = tangent @ root
    return _combinations(coordinates, weak @ tangent.T, np.linalg.norm(tangent, axis=1))


def described(combinations: list[Combination]) -> str:
    def one(combination: Combination) -> str:
        if len(combination) == 1:
            return f"parameter {next(iter(combination))!r}"
        terms = [f"{key!r} by {change:+.3g}" for key, change in combination.items()]
        more = ", ..." * (len(terms) > _MOST_SHOWN)
        return f"a joint change of parameter {', '.join(terms[:_MOST_SHOWN])}{more}"

    more = len(combinations) - _MOST_SHOWN
    return "; nor ".join(map(one, combinations[:_MOST_SHOWN])) + f"; nor {more} more" * (more > 0)


def _collinear(coordinates: Coordinates, point: Point, threshold: float) -> list[Combination]:
    matrix, lengths = point.balanced
    if not len(weak := _weak_directions(matrix, threshold)):
        return []
    tangent = coordinates.tangent(point.p) / lengths
    return _combinations(coordinates, weak @ tangent.T, np.abs(tangent).max(axis=1))


def _weak_directions(matrix: Floats, threshold: float) -> Floats:
    _, values, directions = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    return np.asarray(directions[np.count_nonzero(values > threshold) :])


def _combinations(coordinates: Coordinates, changes: Floats, sizes: Floats) -> list[Combination]:
    """The span of `changes` in echelon form, which keeps unrelated parameters apart."""
    if not (count := len(changes)):
        return []
    sizes = np.where(sizes > 0, sizes, 1.0)
    upper, pivots = qr(changes / sizes, mode="r", pivoting=True)
    rows = solve_triangular(upper[:, :count], upper)[:, np.argsort(pivots)]
    found = []
    for row in rows[np.argsort(pivots[:count])]:
        members = np.flatnonzero(np.abs(row) > 0.05)
        change = row[members] * sizes[members]
        labels = coordinates.axis.labels(members)
        found.append(dict(zip(labels, (change / change[0]).tolist(), strict=True)))
    return found
