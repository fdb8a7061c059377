"""Symmetric tensors, packed or sparse, and the Taylor polynomials made of them."""

from .base import Tensor, packed_indices, packed_size
from .packed import Packed
from .polynomial import Polynomial
from .sparse import Sparse

__all__ = ["Packed", "Polynomial", "Sparse", "Tensor", "packed_indices", "packed_size"]
