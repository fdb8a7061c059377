"""TSURFER's chi2 filters. Each removal is a rank-one downdate of C_d^-1."""

from typing import Literal, get_args

import numpy as np

from . import _core
from ._arrays import Floats, empty
from ._covariance import Covariance
from ._errors import InputError

Method = Literal["delta_chi", "iter_diag", "diagonal", "independent"]
METHODS = get_args(Method)

# A downdated quantity that has shrunk this much has too few digits left to go on with.
_SPENT = 1e-8
# Rows of C_d^-1 are fetched for this many of the likeliest removals at once, as one product.
_ROWS_AT_ONCE = 64


class Filter:
    """`kept` and `removed` are positions among the original measurements."""

    def __init__(
        self,
        method: str,
        target: float,
        deviations: Floats,
        covariance: Covariance,
        precision: Covariance,
    ) -> None:
        self._method, self._target, self._deviations = method, target, deviations
        self._fixed_scores = None
        if method == "independent":
            self._fixed_scores = deviations**2 / covariance.diagonal
        elif method == "diagonal":
            self._fixed_scores = deviations**2 * precision.diagonal
        self.kept = np.arange(len(deviations))
        self.removed: list[int] = []

    def remove_some(self, precision: Covariance, chi2: float) -> None:
        """Removes at least one of those kept, whose C_d^-1 and chi2 are given."""
        deviations, count = self._deviations[self.kept], len(self.kept)
        weighted, diagonal = precision.apply(deviations[None])[0], precision.diagonal.copy()
        fixed = None if self._fixed_scores is None else self._fixed_scores[self.kept]
        least_chi2, least_diagonal = _SPENT * chi2, _SPENT * diagonal
        gone: list[int] = []
        fetched: dict[int, Floats] = {}
        downdates = empty(min(count, 4 * _ROWS_AT_ONCE), count)

        while not gone or (chi2 > self._target * (count - len(gone)) and chi2 > least_chi2):
            if count - len(gone) == 1:
                raise InputError(
                    f"target_chi2 is {self._target}, which no measurement meets alone."
                )
            if fixed is not None:
                scores = fixed.copy()
            elif self._method == "delta_chi":
                scores = weighted**2 / diagonal
            else:
                scores = deviations**2 * diagonal
            scores[gone] = -1
            if (worst := int(scores.argmax())) not in fetched:
                likely = [
                    i
                    for i in np.argsort(-scores, kind="stable")[: 2 * _ROWS_AT_ONCE].tolist()
                    if i not in fetched
                ]
                batch = np.array(likely[:_ROWS_AT_ONCE])
                fetched.update(zip(batch.tolist(), precision.rows(batch), strict=True))

            if len(gone) == len(downdates):
                downdates = np.vstack([downdates, empty(*downdates.shape)])
            earlier, row = downdates[: len(gone)], downdates[len(gone) : len(gone) + 1]
            row[:] = fetched[worst]
            _core.add_product(-1.0, earlier[:, worst][None], earlier, row)
            pivot = diagonal[worst] ** 0.5
            row /= pivot
            step = weighted[worst] / pivot
            chi2 -= step**2
            weighted -= step * row[0]
            diagonal -= row[0] ** 2

            gone.append(worst)
            diagonal[worst], least_diagonal[worst] = precision.diagonal[worst], -np.inf
            if (diagonal < least_diagonal).any():
                break

        self.removed += self.kept[gone].tolist()
        self.kept = np.delete(self.kept, gone)
