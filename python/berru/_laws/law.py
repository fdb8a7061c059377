"""A frozen `scipy.stats` law, with the recurrence of its orthonormal polynomials."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._arrays import Floats
from .._errors import InputError
from .discretise import discretise
from .recurrence import Recurrence


class Law:
    """`label` says in messages which parameter the law belongs to."""

    def __init__(self, law: Any, label: str) -> None:
        from scipy import stats

        if isinstance(law, stats.rv_continuous | stats.rv_discrete) and law.numargs == 0:
            law = law()
        if not isinstance(getattr(law, "dist", None), stats.rv_continuous | stats.rv_discrete):
            raise InputError(
                f"{label} must be a frozen scipy.stats law such as scipy.stats.norm(1, 0.1), "
                f"not {type(law).__name__}."
            )
        family = law.dist
        shape_names = (family.shapes or "").replace(",", " ").split()
        given = dict(zip([*shape_names, "loc", "scale"], law.args, strict=False)) | law.kwds
        listed = ", ".join(f"{name}={value}" for name, value in given.items())
        self._law, self._label = law, f"{label}, {family.name}({listed}),"
        if any(np.ndim(value) for value in given.values()):
            raise InputError(f"{self._label} is several laws; give one for each parameter.")
        try:
            self._shapes = tuple(float(given[name]) for name in shape_names)
            self._location, self._scale = float(given.get("loc", 0)), float(given.get("scale", 1))
        except (TypeError, ValueError):
            raise InputError(f"{self._label} has an argument that is not a number.") from None

        # Freezing copies the family, so the original is the key that equal laws share.
        original = getattr(stats, family.name, None)
        self._family = original if type(original) is type(family) else family
        self._closed_form = _CLOSED_FORMS.get(family.name) if self._family is original else None
        located = np.isfinite(self._location) and 0 < self._scale < np.inf
        if not (located and _is_valid(self._family, self._shapes)):
            raise InputError(f"{self._label} has arguments outside the range of its family.")

    def recurrence(self, degree: int, purpose: str) -> Recurrence:
        """`purpose` says in a refusal what needs the moments up to order 2 `degree`."""
        if self._closed_form:
            with np.errstate(all="ignore"):
                found: Recurrence | None = self._closed_form(np.arange(degree), *self._shapes)
        else:
            found = _by_quadrature(self._family, self._shapes, degree)
        if found is None or not np.isfinite(found).all():
            raise InputError(
                f"{self._label} has no finite moment of order {2 * degree}, or its tail is too "
                f"heavy to compute one, and {purpose} needs it. Use a law with lighter tails, or "
                "a truncated one."
            )
        return Recurrence(self._location + self._scale * found.a, self._scale * found.b)

    def quantiles(self, probabilities: Floats) -> Floats:
        return np.asarray(self._law.ppf(probabilities), np.float64)


@lru_cache(maxsize=1024)
def _is_valid(family: Any, shapes: tuple[float, ...]) -> bool:
    return not np.isnan(family.support(*shapes)).any()


@lru_cache(maxsize=1024)
def _by_quadrature(family: Any, shapes: tuple[float, ...], degree: int) -> Recurrence | None:
    with warnings.catch_warnings(action="ignore"):  # Some laws complain about their far tails.
        rule = discretise(family(*shapes), 2 * degree)
    return None if rule is None else Recurrence.of_points(*rule, degree)


def _hermite(k: Floats) -> Recurrence:
    return Recurrence(np.zeros(len(k)), np.sqrt(k + 1))


def _laguerre(k: Floats, shape: float = 1.0) -> Recurrence:
    return Recurrence(2.0 * k + shape, np.sqrt((k + 1) * (k + shape)))


def _jacobi(k: Floats, p: float = 1.0, q: float = 1.0) -> Recurrence:
    """From the continued fraction of the beta law on [0, 1], whose terms are all positive."""
    total = p + q
    ratio = np.where(k > 0, (k + total - 1) / (2 * k + total - 1), 1.0)
    odd = (k + p) * ratio / (2 * k + total)
    even = (k + 1) * (k + q) / ((2 * k + total) * (2 * k + total + 1))
    return Recurrence(odd + np.append(0, even[:-1]), np.sqrt(odd * even))


def _stieltjes_wigert(k: Floats, sigma: float) -> Recurrence:
    variance = sigma**2
    odd = np.exp((2 * k + 0.5) * variance)
    even = np.exp((k + 0.5) * variance) * np.expm1((k + 1) * variance)
    return Recurrence(odd + np.append(0, even[:-1]), np.sqrt(odd * even))


_CLOSED_FORMS: dict[str, Callable[..., Recurrence]] = {
    "norm": _hermite,
    "expon": _laguerre,
    "gamma": _laguerre,
    "uniform": _jacobi,
    "beta": _jacobi,
    "lognorm": _stieltjes_wigert,
}
