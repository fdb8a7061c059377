"""The dense kernels against NumPy, at sizes on both sides of every tile boundary."""

import numpy as np
import pytest

import berru
from berru import _core
from berru._dense import gram, product, squared_norms
from reference import assert_close, random_blocks, random_covariance

pytestmark = pytest.mark.usefixtures("threads")


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)})


# Register tiles of each instruction set, leaves, tasks, the depth of a pass, and passes.
SMALL = around(1, 4, 6, 8, 12, 24, 48)
LARGE = around(64, 192, 384, 600, 1024, 2112, 4096)

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_products_in_any_layout(rng, left, right):
    for m, k, n in rng.choice(SMALL, (60, 3)):
        a, b, c = rng.normal(size=(m, k)), rng.normal(size=(k, n)), rng.normal(size=(m, n))
        out = LAYOUTS[rng.choice(list(LAYOUTS))](c.copy())
        _core.add_product(-2.0, LAYOUTS[left](a), LAYOUTS[right](b), out)
        assert_close(out, c - 2 * a @ b, 1e-14)
        assert_close(product(LAYOUTS[left](a), LAYOUTS[right](b)), a @ b, 1e-14)


@pytest.mark.parametrize("size", LARGE)
@pytest.mark.parametrize("others", [(1, 70), (3, 1100), (29, 50)])
def test_products_with_one_long_side(rng, size, others):
    for m, k, n in (size, *others), (others[0], size, others[1]), (*others, size):
        a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
        expected = a @ b
        assert_close(product(a, b), expected, 1e-13)
        assert_close(product(np.asfortranarray(a), np.asfortranarray(b)), expected, 1e-13)


def test_zeros_are_skipped_without_changing_the_answer(rng):
    full = rng.normal(size=(700, 700))
    shapes = [np.tril(full), np.triu(full), np.tril(np.triu(full, -30), 5), np.zeros_like(full)]
    for a in shapes:
        for b in shapes:
            assert_close(product(a, b, np.full_like(a, np.nan)), a @ b, 1e-13)


@pytest.mark.parametrize(
    ("m", "k"),
    [*((m, 37) for m in SMALL + around(192, 384, 2112)), (2, 9000), (50, 9000), (200, 700)],
)
def test_rank_updates_and_norms(rng, m, k):
    a = rng.normal(size=(m, k))
    for layout in LAYOUTS.values():
        result = gram(layout(a))
        assert_close(result, a @ a.T, 1e-13)
        assert (result == result.T).all()
        assert_close(squared_norms(layout(a)), (a * a).sum(axis=1), 1e-13)


@pytest.mark.parametrize("n", SMALL[1:] + around(96, 192, 384, 768))
def test_inverse_cholesky(rng, n):
    a, out = random_covariance(rng, n), np.empty((n, n))
    amplification = _core.inverse_cholesky(a, out)
    assert_close(out.T, np.linalg.inv(np.linalg.cholesky(a)), 1e-12)
    assert amplification == pytest.approx((np.diag(a) * np.diag(np.linalg.inv(a))).max())


@pytest.mark.parametrize("n", [2, 7, 48, 49, 150, 400])
@pytest.mark.parametrize("rank", [1, 47, 48, 49, 96, 1000])
def test_rank_is_revealed_whatever_the_units(rng, n, rank):
    scale = 10.0 ** rng.uniform(-27, 10, n)
    matrix = random_covariance(rng, n, rank)
    covariance = berru.Estimate(np.zeros(n), matrix * scale * scale[:, None])._covariance
    assert covariance.width == min(n, rank)
    root = covariance.root_rows(np.arange(n))
    assert_close(gram(root / scale[:, None]), matrix, 1e-11)
    assert_close(covariance.inverse.times_root(root.T), np.eye(covariance.width), 1e-8)


@pytest.mark.parametrize("sizes", [[1] * 900, [1, 2, 5, 6, 7, 56] * 6, [383, 1, 384, 385]])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("deficit", [0, 2])
def test_block_roots(rng, sizes, shuffle, deficit):
    matrix = random_blocks(rng, sizes, shuffle, deficit)
    covariance = berru.Estimate(np.zeros(len(matrix)), matrix)._covariance
    for count in 1, 5, 192, 193:
        rows = rng.normal(size=(count, len(matrix)))
        for layout in LAYOUTS["C"], LAYOUTS["F"]:
            assert_close(covariance.apply(layout(rows)), rows @ matrix, 1e-11)
        squares = covariance.root_times_squared(covariance.times_root(rows))
        assert_close(squares, ((rows @ matrix) ** 2).sum(axis=0), 1e-11)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_one_bad_number_is_found_anywhere(layout, bad):
    values = np.full((3, 40_000), 1e308)
    assert _core.all_finite(LAYOUTS[layout](values))
    for place in (0, 0), (1, 32_768), (2, 39_999):
        spoiled = values.copy()
        spoiled[place] = bad
        assert not _core.all_finite(LAYOUTS[layout](spoiled))
