"""One interface to covariance matrices, and the forms that stand behind it."""

from .base import Covariance, Factor, cross_covariance
from .blocks import Blocks
from .composite import Composite, Part, independent_sum, side_by_side
from .conditioned import Basis, Conditioned
from .factoring import as_blocks, from_computed, from_difference, from_given, select

__all__ = [
    "Basis",
    "Blocks",
    "Composite",
    "Conditioned",
    "Covariance",
    "Factor",
    "Part",
    "as_blocks",
    "cross_covariance",
    "from_computed",
    "from_difference",
    "from_given",
    "independent_sum",
    "select",
    "side_by_side",
]
