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
        deviations, size = self._deviations[self.kept], len(self.kept)
        if size == 1:
            raise InputError(f"target_chi2 is {self._target}, which no measurement meets alone.")
        unit = precision.diagonal**-0.5
        state = np.ones((4, size))
        rank, weighted, diagonal, scores = state
        weighted[:] = precision.apply(deviations[None])[0] * unit
        ranking = _core.Ranking.DROP_IN_CHI2
        if self._fixed_scores is not None:
            ranking, rank[:] = _core.Ranking.FIXED, self._fixed_scores[self.kept]
        elif self._method == "iter_diag":
            ranking, rank[:] = _core.Ranking.UPDATED_DIAGONAL, (deviations / unit) ** 2
        _core.score_measurements(ranking, state)

        # The chi2 at which to stop, before each removal. The last measurement always stays.
        limits = np.maximum(self._target * np.arange(size, 1, -1), _SPENT * chi2)
        limits[0] = -1
        gone, count = np.empty(size, np.int64), 0
        batches: list[Floats] = []
        while count < len(limits) and chi2 > limits[count] and diagonal.min() >= _SPENT:
            likely = np.argsort(-scores, kind="stable")[:_ROWS_AT_ONCE]
            rows = np.ascontiguousarray(precision.rows(likely))
            rows *= unit
            rows *= unit[likely, None]
            for earlier in batches:
                _core.add_product(-1.0, earlier[:, likely].T, earlier, rows)
            downdates, stops = empty(*rows.shape), limits[count : count + len(rows)]
            done, chi2 = _core.remove_measurements(
                ranking, state, chi2, stops, _SPENT, likely, rows, gone[count:], downdates
            )
            batches.append(downdates[:done])
            count += done

        self.removed += self.kept[gone[:count]].tolist()
        self.kept = np.delete(self.kept, gone[:count])
