"""Packed and sparse symmetric tensors against dense ones."""

import math

import numpy as np
import pytest

import berru
from berru import _core
from berru._covariance.factoring import upper_roots
from berru._tensor import Packed, Sparse, packed_size
from reference import assert_close, packed, random_blocks, sorted_tuples, symmetrised, taylor

pytestmark = pytest.mark.usefixtures("threads")


def random_tensors(rng, m, n, order):
    return symmetrised(rng.normal(size=(m, *[n] * order)))


def transformed(tensors, root):
    for _ in range(tensors.ndim - 1):
        tensors = np.tensordot(tensors, root, (1, 0))
    return tensors


@pytest.mark.parametrize("k", [1, 2, 3, 4])
@pytest.mark.parametrize("n", [0, 1, 2, 7])
def test_packed_order_has_the_first_index_fastest(n, k):
    np.testing.assert_array_equal(berru.packed_indices(n, k), sorted_tuples(n, k))


SIZES = [
    *((2, n) for n in [1, 2, 3, 5, 6, 7, 11, 12, 13, 23, 24, 25, 47, 48, 49, 127, 128, 129, 300]),
    *((3, n) for n in [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 41]),
    *((4, n) for n in [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 26]),
]


@pytest.mark.parametrize(("order", "n"), SIZES)
def test_transform_by_any_root(rng, order, n):
    tensors, full = random_tensors(rng, 2, n, order), rng.normal(size=(n, n))
    gapped = np.triu(full) * (np.arange(n) // 8 != 1)
    for root, rank in (
        (np.triu(full), n),
        (full, n),
        (np.triu(full, -3), max(1, n - 3)),
        (gapped, n),
    ):
        layout = (np.arange(n), np.array([0, n]), np.array([rank]))
        out = np.full((2, packed_size(rank, order)), np.nan)
        _core.transform(layout, root.ravel(), packed(tensors), order, out)
        assert_close(out, packed(transformed(tensors, root[:, :rank])), 1e-13)


@pytest.mark.parametrize(
    ("order", "m", "sizes"),
    [
        (2, 40, [30]),
        (2, 3, [1, 60, 3, 1, 700]),
        (3, 20, [2, 1, 20]),
        (4, 17, [12]),
        (4, 2, [9, 1, 13]),
    ],
)
@pytest.mark.parametrize("deficit", [0, 2])
def test_gram_in_slabs_with_scattered_blocks(rng, order, m, sizes, deficit):
    cov = random_blocks(rng, sizes, shuffle=True, deficit=deficit)
    tensors, out = random_tensors(rng, m, len(cov), order), np.zeros((m, m))
    roots = upper_roots(berru.Estimate(np.zeros(len(cov)), cov)._covariance)
    _core.add_transformed_gram(*roots, packed(tensors), order, out)
    expected = tensors.reshape(m, -1) @ transformed(tensors, cov).reshape(m, -1).T
    assert_close(out, expected / math.factorial(order), 1e-11)


@pytest.mark.parametrize("rank", [20, 13])
def test_the_root_for_tensors_is_upper_trapezoidal(rng, rank):
    factor = rng.normal(size=(20, rank))
    _, roots = upper_roots(berru.Estimate(np.zeros(20), factor @ factor.T)._covariance)
    root = roots.reshape(20, 20)[:, :rank]
    assert not np.tril(root, rank - 21).any()
    assert_close(root @ root.T, factor @ factor.T, 1e-12)


@pytest.mark.parametrize(
    ("order", "n"), [(2, 1), (2, 9), (2, 400), (3, 8), (4, 1), (4, 6), (4, 35)]
)
def test_contraction_and_evaluation(rng, order, n):
    support = np.arange(n)
    tensors = random_tensors(rng, 2, n, order)
    forms = [Packed(packed(tensors), order, support)]
    if n < 10:
        forms.append(Sparse(packed(tensors), sorted_tuples(n, order)))
    for form in forms:
        for k in range(1, order + 1):
            other = random_tensors(rng, 1, n, k)
            expected = np.tensordot(tensors, other[0], k)
            result = form.contract(Packed(packed(other), k, support)).packed_on(support)
            assert_close(result, packed(expected) if k < order else expected[:, None], 1e-13)
        points = rng.normal(size=(25 if n < 10 else 2, n))
        lower = [np.zeros((2, *[n] * k)) for k in range(order)]
        assert_close(form.evaluate(points), taylor([*lower, tensors], points).T, 1e-13)


@pytest.mark.parametrize(
    ("order", "n"), [(2, 7), (2, 8), (2, 9), (2, 300), (3, 17), (4, 9), (4, 17)]
)
def test_packing_round_trip(rng, order, n):
    raw = rng.normal(size=(3, *[n] * order))
    lower = [np.zeros(3), np.zeros((3, n)), *[None] * (order - 2)]
    for given in raw, np.asfortranarray(raw):
        sens = berru.Sensitivities(*lower, given, symmetrize=True)
        assert_close(sens.packed(order), packed(symmetrised(raw)), 1e-14)
        assert_close(sens.dense(order), symmetrised(raw), 1e-14)
