import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from berru import Estimate, InputError, repair_covariance
from reference import assert_close, random_blocks, random_covariance


def test_every_form_gives_the_same_estimate(rng):
    mean, cov = np.array([2.0, -3, 5]), random_covariance(rng, 3)
    std = np.sqrt(np.diag(cov))
    corr = cov / np.outer(std, std)
    for form in [
        {"cov": cov},
        {"cov": cov.tolist()},
        {"cov": np.asfortranarray(cov)},
        {"cov": scipy.sparse.csc_matrix(cov)},
        {"cov": scipy.sparse.dok_array(cov)},
        {"rel_cov": cov / np.outer(mean, mean)},
        {"std": std, "corr": corr},
        {"rel_std": std / np.abs(mean), "corr": scipy.sparse.coo_array(corr)},
    ]:
        estimate = Estimate(mean, **form)
        assert_close(estimate.cov, cov, 1e-14)
        assert_close(estimate.std, std, 1e-14)
        assert_close(estimate.corr, corr, 1e-14)


def test_any_shape_indexes_the_matrix_in_c_order():
    std = np.arange(1.0, 7).reshape(2, 3)
    estimate = Estimate(np.asfortranarray(10 * std), std=np.asfortranarray(std))
    assert_close(estimate.mean, 10 * std)
    assert_close(estimate.std, std)
    assert_close(estimate.cov, np.diag(std.ravel() ** 2))
    assert estimate[4] == (50, 5)


def test_labels_align_every_argument():
    mean = pd.Series({"a": 1.0, "b": 2.0, "c": 3.0})
    assert Estimate(mean, std=pd.Series({"c": 0.3, "a": 0.1, "b": 0.2}))["c"] == (3, 0.3)
    assert Estimate(mean.to_dict(), std={"c": 0.3, "a": 0.1, "b": 0.2})["a"] == (1, 0.1)
    cov = pd.DataFrame([[9, 1, 0], [1, 1, 0], [0, 0, 4]], index=list("cab"), columns=list("cab"))
    estimate = Estimate(mean, cov)
    assert estimate.names == ("a", "b", "c")
    assert_close(estimate.cov, [[1, 0, 1], [0, 4, 0], [1, 0, 9]])
    assert_close(estimate.select(["c", "a"]).cov, [[9, 1], [1, 1]])
    assert Estimate(pd.Series([1.0, 2.0]), std=1).names is None


def test_inputs_are_neither_changed_nor_kept():
    mean, cov = np.ones(2), np.array([[1, 1.0001], [1.0001, 1]])
    estimate = Estimate(mean, cov)
    assert cov[0, 1] == 1.0001
    mean[:], cov[:] = 7, 7
    assert_close(estimate.mean, [1, 1])
    assert_close(estimate.cov, np.ones((2, 2)))
    with pytest.raises(ValueError, match="read-only"):
        estimate.mean[0] = 2


def test_a_sparse_matrix_is_left_as_it_was():
    cov = scipy.sparse.csr_array(([1.0, 0.0, 2.0], [0, 1, 1], [0, 2, 3]))
    assert_close(Estimate([0, 0], cov).cov, np.diag([1, 2]))
    assert cov.data.tolist() == [1, 0, 2]


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_independent_blocks_stay_blocks(rng, convert):
    cov = random_blocks(rng, [3, 1, 40, 7], shuffle=True)
    estimate = Estimate(np.zeros(51), convert(cov))
    assert sorted(estimate._covariance.layout.sizes) == [1, 3, 7, 40]
    assert_close(estimate.cov, cov, 1e-15)
    chosen = rng.permutation(51)[:20]
    assert_close(estimate.select(chosen).cov, cov[np.ix_(chosen, chosen)], 1e-15)


def test_a_million_values_need_no_matrix():
    estimate = Estimate(np.zeros(10**6), scipy.sparse.eye_array(10**6) * 4)
    assert (estimate.std == 2).all()
    with pytest.raises(InputError, match=r"8,000\.0 GB"):
        _ = estimate.cov


def test_concatenate_and_pickle(rng):
    cov = random_covariance(rng, 2)
    joined = Estimate.concatenate(
        [Estimate([1, 2], cov, names=["a", "b"]), Estimate({"c": 3}, std=2)]
    )
    restored = pickle.loads(pickle.dumps(joined))
    assert restored.names == ("a", "b", "c")
    assert_close(restored.cov, scipy.sparse.block_diag([cov, [[4]]]).toarray())


def correlations_with_lowest_eigenvalue(lowest):
    return np.full((3, 3), (lowest - 1) / 2) + np.eye(3) * (3 - lowest) / 2


def test_rounding_is_accepted_and_removed():
    std = np.array([1e-27, 1, 1e10])
    estimate = Estimate(np.zeros(3), std=std, corr=correlations_with_lowest_eigenvalue(-9e-4))
    np.testing.assert_allclose(estimate.std, std, rtol=1e-14)
    assert_close(estimate.corr, correlations_with_lowest_eigenvalue(0), 1e-12)


ABC = {"mean": [1, 2, 3], "names": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": [1]}, "exactly one of"),
        ({"mean": [1], "std": 1, "cov": [[1]]}, "not cov and std"),
        ({"mean": [1], "cov": [[1]], "corr": [[1]]}, "corr goes with std"),
        ({**ABC, "cov": [1, 2, 3]}, "variances or deviations"),
        ({**ABC, "cov": np.ones(3)}, "variances or deviations"),
        ({**ABC, "cov": np.ones((3, 4))}, r"shape \(3, 4\)"),
        ({**ABC, "cov": np.eye(2)}, r"3 values need \(3, 3\)"),
        ({**ABC, "std": [1, 2]}, r"std has shape \(2,\)"),
        ({**ABC, "std": [1, -2, 1]}, r"std\[1\] is -2"),
        ({**ABC, "std": {"a": 1, "b": 1, "d": 1}}, "std names 'd'"),
        ({**ABC, "std": 1e200}, r"from 1e-150 to 1e\+150"),
        ({"mean": [1, np.nan], "std": 1}, r"mean\[1\] is nan"),
        ({"mean": [1, None], "std": 1}, r"mean\[1\] is nan"),
        ({"mean": ["1", "x"], "std": 1}, "real numbers"),
        ({"mean": [1j], "std": 1}, "real numbers"),
        ({"mean": [[1], [1, 2]], "std": 1}, "rectangular"),
        ({"mean": np.ma.masked_array([1, 2], [0, 1]), "std": 1}, "masked"),
        ({"mean": [1, 2], "std": 1, "names": ["a", "a"]}, "repeats 'a'"),
        ({"mean": [1, 2], "std": 1, "names": ["a"]}, "1 names for 2"),
        ({**ABC, "cov": np.diag([1, np.inf, 1])}, r"cov\[1, 1\] is inf"),
        ({**ABC, "cov": scipy.sparse.diags_array([1, 1, np.nan])}, r"cov\[2, 2\] is nan"),
        ({**ABC, "cov": np.diag([1, -1, 1])}, r"cov\['b', 'b'\] is -1; a variance"),
        (
            {**ABC, "cov": [[1, 0, 0.5], [0, 1, 0], [0, 0, 1]]},
            r"not symmetric: cov\['a', 'c'\] is 0.5",
        ),
        (
            {**ABC, "cov": [[1, 0, 0], [0, 1, 4], [0, 4, 4]]},
            r"\['b', 'c'\] is a correlation of 2.*repair_cov",
        ),
        (
            {**ABC, "cov": [[0, 1e-30, 0], [1e-30, 1, 0], [0, 0, 1]]},
            "variance of 'a' is 0.*repair_cov",
        ),
        ({**ABC, "cov": correlations_with_lowest_eigenvalue(-2e-3)}, "'b'.*-0.002.*repair_cov"),
        (
            {**ABC, "cov": scipy.sparse.csr_array(correlations_with_lowest_eigenvalue(-1))},
            "semidefinite",
        ),
        ({**ABC, "std": 1, "corr": 2 * np.eye(3)}, r"corr\['a', 'a'\] is 2"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        Estimate(**arguments)


@pytest.mark.parametrize(
    ("key", "message"),
    [("alpah", "Did you mean 'alpha'"), (2, "index 2; there are 2"), (0.5, "one name or index")],
)
def test_unknown_keys(key, message):
    with pytest.raises(InputError, match=message):
        Estimate({"alpha": 1, "beta": 2}, std=1)[key]


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_repair_keeps_variances_and_valid_blocks(rng, convert):
    good, std = random_covariance(rng, 2), np.array([1e-9, 2, 30])
    corr = np.array([[1, 20, -0.9], [20, 1, 0.9], [-0.9, 0.9, 1]])
    matrix = scipy.sparse.block_diag([good, corr * np.outer(std, std)]).toarray()
    repaired = scipy.sparse.csr_array(repair_covariance(convert(matrix))).toarray()

    values, vectors = np.linalg.eigh(corr.clip(-1, 1))
    clipped = vectors * values.clip(0) @ vectors.T
    np.testing.assert_array_equal(repaired[:2], matrix[:2])
    np.testing.assert_array_equal(np.diag(repaired), np.diag(matrix))
    expected = clipped / np.sqrt(np.outer(np.diag(clipped), np.diag(clipped)))
    assert_close(Estimate(np.zeros(5), repaired).corr[2:, 2:], expected)


def test_repair_refuses_what_has_no_evident_meaning():
    with pytest.raises(InputError, match="variance cannot be negative"):
        repair_covariance([[1, 0], [0, -1]])
