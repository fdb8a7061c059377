"""The covariance interface, and its simplest form."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from .._arrays import Floats, Indices, as_slice, zeros
from .._dense import gram, product, squared_norms


class Covariance(ABC):
    """C = F F' for a root F of shape (size, width). Neither matrix need exist.

    The variables are F times `width` uncorrelated *latent* variables of unit variance. Two
    covariances are related by sharing their leading latent variables. Every operand is a matrix
    whose rows are the vectors to act on.
    """

    size: int
    width: int

    @property
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @abstractmethod
    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        """`rows @ F`, from (k, size) to (k, width)."""

    @abstractmethod
    def root_times(self, latent: Floats) -> Floats:
        """`latent @ F.T`, from (k, width) to (k, size)."""

    @abstractmethod
    def root_rows(self, indices: Indices) -> Floats:
        """`F[indices]`, which must not be written to."""

    @abstractmethod
    def submatrix(self, indices: Indices) -> "Covariance":
        """The covariance of some variables, on the same latent variables. They may repeat."""

    @abstractmethod
    def dense(self) -> Floats:
        """C, as a new array."""

    def root_times_squared(self, latent: Floats) -> Floats:
        """The squared column norms of `latent @ F.T`."""
        return squared_norms(self.root_times(latent).T)

    def apply(self, rows: Floats) -> Floats:
        """`rows @ C`."""
        return self.root_times(self.times_root(rows))

    def rows(self, indices: Indices) -> Floats:
        """`C[indices]`, as a new array."""
        return self.root_times(self.root_rows(indices))

    def compact(self) -> "Covariance":
        """The same matrix in a form that is cheap to build on, maybe on other latent variables."""
        return self


class Factor(Covariance):
    """A covariance given by its root."""

    def __init__(self, root: Floats) -> None:
        self.root = root
        self.size, self.width = root.shape

    @cached_property
    def diagonal(self) -> Floats:
        return squared_norms(self.root)

    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        return product(rows, self.root, out)

    def root_times(self, latent: Floats) -> Floats:
        return product(latent, self.root.T)

    def root_rows(self, indices: Indices) -> Floats:
        return self.root[as_slice(indices)]

    def submatrix(self, indices: Indices) -> "Factor":
        return Factor(self.root_rows(indices))

    def dense(self) -> Floats:
        return gram(self.root)


def with_width(latent: Floats, width: int) -> Floats:
    """The leading latent variables, padded with zeros if there are too few."""
    if latent.shape[1] >= width:
        return latent[:, :width]
    padded = zeros(len(latent), width)
    padded[:, : latent.shape[1]] = latent
    return padded


def cross_covariance(first: Covariance, second: Covariance) -> Floats:
    """The covariances (first.size, second.size) of variables that share their leading latents."""
    if first.size > second.size:
        return cross_covariance(second, first).T
    return second.root_times(with_width(first.root_rows(np.arange(first.size)), second.width))
