"""What each order of a Taylor series adds, and whether the series is settling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Mask
from .._names import Axis, listing

# An order matters if it holds this much of the variance, or moves the mean by this many deviations.
_VARIANCE_SHARE, _MEAN_SHIFT = 0.05, 0.1


class Orders(NamedTuple):
    """Row k - 1 is the change when the derivatives of order k join the series, for each response.

    Rows sum to the mean's shift from the value at the prior mean, and to the variance without
    model error. They can be negative.
    """

    mean_shift: Floats
    variance: Floats

    @classmethod
    def of(
        cls, value: Floats, moments: Callable[[int], tuple[Floats, Floats]], order: int
    ) -> "Orders":
        """`moments(k)` is the mean and variance of the series cut after order k."""
        means, variances = zip(*map(moments, range(1, order + 1)), strict=True)
        return cls(np.diff([value, *means], axis=0), np.diff(variances, axis=0, prepend=0))

    @property
    def mean_share(self) -> Floats:
        return _shares(self.mean_shift)

    @property
    def variance_share(self) -> Floats:
        return _shares(self.variance)

    @property
    def settling(self) -> Mask:
        """False for a response where an order that matters is no smaller than the one before it.

        Odd and even orders are compared among themselves, as either kind can vanish by symmetry.
        Order 2 is compared with order 1, and only the two highest orders are judged.
        """
        shift, variance = np.abs(self.mean_shift), np.abs(self.variance)
        total = np.abs(self.variance.sum(axis=0))
        growing = np.zeros(len(total), bool)
        for k in range(max(1, len(shift) - 2), len(shift)):
            before = max(0, k - 2)
            growing |= (variance[k] >= variance[before]) & (variance[k] > _VARIANCE_SHARE * total)
            if before:
                growing |= (shift[k] >= shift[before]) & (shift[k] > _MEAN_SHIFT * np.sqrt(total))
        return ~growing

    def verdict(self, responses: Axis) -> list[str]:
        if not len(unsettled := np.flatnonzero(~self.settling)):
            return []
        first = unsettled[0]
        shares = ", ".join(f"{share:.0%}" for share in self.variance_share[:, first])
        return [
            f"The Taylor series is not settling for {listing(responses.labels(unsettled))}: a "
            f"higher order adds as much as a lower one (orders 1 to {len(self.variance)} give "
            f"{shares} of the variance of {responses.label(first)!r}). Unless the model is this "
            "polynomial, the prior is too wide for it and these results are unreliable."
        ]


def _shares(parts: Floats) -> Floats:
    total = parts.sum(axis=0)
    return np.divide(parts, total, out=np.zeros_like(parts), where=total != 0)
