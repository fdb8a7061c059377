"""Seeded synthetic inputs."""

from typing import Any

import numpy as np


def dense_covariance(rng: np.random.Generator, n: int) -> np.ndarray:
    """Every entry is non-zero."""
    position, std = rng.permutation(n) / n, rng.uniform(0.05, 0.1, n)
    matrix = np.abs(position - position[:, None])
    matrix *= -min(n / 5, 40)
    np.exp(matrix, out=matrix)
    matrix[np.diag_indices(n)] += 1
    matrix *= std
    matrix *= std[:, None]
    return matrix


def block_covariance(rng: np.random.Generator, n: int, size: int = 56) -> Any:
    import scipy.sparse

    blocks = [dense_covariance(rng, min(size, n - first)) for first in range(0, n, size)]
    return scipy.sparse.csr_array(scipy.sparse.block_diag(blocks))
