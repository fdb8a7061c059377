"""Slow, dense and obvious versions of what berru computes, and random inputs for them."""

import itertools
import math
from types import SimpleNamespace

import mpmath
import numpy as np


def assert_close(actual, expected, tolerance=1e-10):
    """Equal in shape, and to within `tolerance` of the largest expected magnitude."""
    expected = np.asarray(expected, float)
    assert np.shape(actual) == expected.shape
    scale = np.abs(expected).max(initial=0) or 1
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def random_covariance(rng, n, rank=None):
    root = rng.normal(size=(n, 2 * n if rank is None else rank))
    return root @ root.T / max(1, root.shape[1])


def random_blocks(rng, sizes, shuffle=False, deficit=0):
    n = sum(sizes)
    matrix, first = np.zeros((n, n)), 0
    for size in sizes:
        rank = max(0, size - deficit) if deficit else None
        matrix[first : first + size, first : first + size] = random_covariance(rng, size, rank)
        first += size
    order = rng.permutation(n) if shuffle else np.arange(n)
    return matrix[np.ix_(order, order)]


def symmetrised(tensors):
    axes = list(itertools.permutations(range(1, tensors.ndim)))
    return sum(tensors.transpose(0, *order) for order in axes) / len(axes)


def random_derivatives(rng, m, n, order):
    """The value, then dense derivatives of orders 1 to `order`."""
    return [symmetrised(rng.normal(size=(m, *[n] * k))) for k in range(order + 1)]


def sorted_tuples(n, k):
    tuples = sorted(itertools.combinations_with_replacement(range(n), k), key=lambda t: t[::-1])
    return np.array(tuples, int).reshape(-1, k)


def packed(tensors):
    return tensors[(slice(None), *sorted_tuples(tensors.shape[-1], tensors.ndim - 1).T)].copy("C")


def taylor(derivatives, steps):
    """The polynomial at each row of `steps`, as (points, m)."""
    total = 0
    for k, tensor in enumerate(derivatives):
        term = np.broadcast_to(tensor, (len(steps), *tensor.shape))
        for _ in range(k):
            term = np.einsum("p...i,pi->p...", term, steps)
        total = total + term / math.factorial(k)
    return total


def tensor_rule(rules):
    points = np.array(list(itertools.product(*(nodes for nodes, _ in rules))))
    return points, np.prod(list(itertools.product(*(weights for _, weights in rules))), axis=1)


def gauss_hermite(mean, cov, points=9):
    """A tensor rule for a normal law, which may be singular."""
    values, vectors = np.linalg.eigh(cov)
    kept = values > 1e-12 * values.max()
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    latent, weights = tensor_rule([(nodes, weights / weights.sum())] * kept.sum())
    return mean + latent @ (vectors[:, kept] * np.sqrt(values[kept])).T, weights


def moments_by_rule(derivatives, at, points, weights):
    responses = taylor(derivatives, points - at)
    mean = weights @ responses
    centred = responses - mean
    cov = centred.T * weights @ centred
    return SimpleNamespace(
        mean=mean,
        cov=cov,
        cross_cov=(points - weights @ points).T * weights @ centred,
        skewness=weights @ centred**3 / np.diag(cov) ** 1.5,
        kurtosis=weights @ centred**4 / np.diag(cov) ** 2,
    )


def normal_moments(derivatives, cov):
    """The Hermite formulas with dense tensors, for sizes beyond quadrature."""
    m, n = derivatives[1].shape
    r, s, h, t, q = derivatives + [np.zeros((m, *[n] * k)) for k in range(len(derivatives), 5)]
    qc = np.tensordot(q, cov)
    mean = r + np.tensordot(h, cov) / 2 + np.tensordot(qc, cov) / 8
    hermite = [s + np.tensordot(t, cov) / 2, h + qc / 2, t, q]
    total = 0
    for k, tensor in enumerate(hermite, 1):
        joined = tensor
        for _ in range(k):
            joined = np.tensordot(joined, cov, (1, 0))
        total = total + tensor.reshape(m, -1) @ joined.reshape(m, -1).T / math.factorial(k)
    return SimpleNamespace(mean=mean, cov=total, cross_cov=cov @ hermite[0].T)


def assert_same_moments(actual, expected, tolerance=1e-10):
    for name in "mean", "cov", "cross_cov":
        assert_close(getattr(actual, name), getattr(expected, name), tolerance)
    assert_close(actual.std, np.sqrt(np.diag(expected.cov)), tolerance)


def kalman(mean, cov, operator, values, noise):
    """Conditions N(mean, cov) on operator @ x + N(0, noise) = values."""
    innovation = values - operator @ mean
    c_d = operator @ cov @ operator.T + noise
    gain = np.linalg.solve(c_d, operator @ cov).T
    return SimpleNamespace(
        mean=mean + gain @ innovation,
        cov=cov - gain @ operator @ cov,
        chi2=innovation @ np.linalg.solve(c_d, innovation),
        c_d=c_d,
        deviations=-innovation,
    )


def precise_kalman(mean, cov, operator, values, noise):
    """The same in 120 digits, with the standard deviations of `operator @ x` as well."""
    with mpmath.workdps(120):
        x, c, h, y, r = (
            mpmath.matrix(np.asarray(a).tolist()) for a in (mean, cov, operator, values, noise)
        )
        precision = (h * c * h.T + r) ** -1
        gain, innovation = c * h.T * precision, y - h * x
        after, weighted = c - gain * h * c, precision * innovation

        def floats(matrix):
            return np.array(matrix.tolist(), float)

        return SimpleNamespace(
            mean=floats(x + gain * innovation)[:, 0],
            cov=floats(after),
            std=np.sqrt(np.diag(floats(after)).clip(0)),
            response_std=np.sqrt(np.diag(floats(h * after * h.T)).clip(0)),
            chi2=float((innovation.T * weighted)[0]),
            leave_one_out=floats(weighted)[:, 0] ** 2 / np.diag(floats(precision)),
        )


def assert_same_posterior(posterior, joint, tolerance=1e-9):
    """`joint` is over the parameters followed by the responses."""
    n = len(posterior.parameters)
    for estimate, part in (posterior.parameters, slice(n)), (posterior.responses, slice(n, None)):
        assert_close(estimate.mean, joint.mean[part], tolerance)
        assert_close(estimate.std**2, np.diag(joint.cov)[part], tolerance)
        assert_close(estimate.cov, joint.cov[part, part], tolerance)
    assert_close(posterior.cross_cov, joint.cov[:n, n:], tolerance)
    assert_close(posterior.chi2, joint.chi2, tolerance)


def linear_posterior(value, first, prior, observed, values, noise, error=None):
    """The joint posterior of a linear model that is expanded at the prior's mean."""
    lift = np.vstack([np.eye(len(prior.mean)), first])
    mean, cov = np.append(prior.mean, value), lift @ prior.cov @ lift.T
    n = len(prior.mean)
    if error is not None:
        mean[n:] += error.mean
        cov[n:, n:] += error.cov
    return kalman(mean, cov, np.eye(len(mean))[n + np.asarray(observed)], values, noise)
