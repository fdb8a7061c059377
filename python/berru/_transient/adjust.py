"""From arguments given node by node to one linear problem over all nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays import Floats, is_everything, zeros
from .._assimilation import linear_problem
from .._errors import InputError
from .._estimate import Estimate
from .._inputs import (
    as_floats,
    finite_floats,
    require_choice,
    require_finite,
    require_shape,
    require_type,
)
from .._names import Axis, Keys, in_order, pandas_names
from .._sensitivities import Sensitivities
from .result import Mode, Timeline, Transient

ByNode = Estimate | Sequence[Estimate | None]


def adjust_transient(
    value: Sequence[ArrayLike],
    blocks: Sequence[Sequence[ArrayLike | None]],
    prior: Estimate | Sequence[Estimate],
    measured: ByNode,
    *,
    mode: Mode = "global",
    observed: Keys | None = None,
    measurement_cross_cov: Any = None,
    model_error: ByNode | None = None,
) -> Transient:
    """Adjusts the parameters and responses of a linear transient at each of its time nodes.

    Args:
        value: `value[nu]` holds the responses computed at node nu, at the original prior's mean.
        blocks: `blocks[nu][mu]`, for mu <= nu, holds their derivatives in the parameters of node
            mu. None is a block of zeros.
        prior, measured, model_error: One `Estimate` over all nodes in turn, which may correlate
            them, or a list of independent ones with one for each node. The last two may have None
            for a node.
        mode: Which measurements inform node k. "global": all. "window": those of nodes k - 1 and
            k. "sequential": those up to k, so that the last node has the global answer.
        observed, measurement_cross_cov: As for `adjust`, over all nodes in turn.
    """
    require_choice(mode, ("global", "window", "sequential"), "mode")
    value = _listed(value, "value")
    values = [finite_floats(v, f"value[{nu}]").ravel() for nu, v in enumerate(value)]
    if not values:
        raise InputError("value is empty; a transient needs at least one node.")
    heights = [len(v) for v in values]
    axes = [
        Axis.checked(h, pandas_names(v) if np.ndim(v) == 1 else None, "response", f"value[{nu}]")
        for nu, (v, h) in enumerate(zip(value, heights, strict=True))
    ]
    matrices = [
        _listed(row, f"blocks[{nu}]")
        for nu, row in enumerate(_listed(blocks, "blocks", len(values)))
    ]

    if isinstance(prior, Estimate):
        parameters = Timeline.of(_widths(matrices), prior.names)
        if len(prior) != parameters.starts[-1]:
            raise InputError(
                f"prior has {len(prior)} values for {parameters.whole.size} parameters."
            )
    else:
        priors = _listed(prior, "prior", len(values))
        for nu, part in enumerate(priors):
            require_type(part, Estimate, f"prior[{nu}]")
        parameters = Timeline([part._axis for part in priors])
        prior = _in_turn(priors, parameters.whole)

    if isinstance(measured, Estimate):
        responses = Timeline(axes)
        if observed is None and len(measured) == sum(heights) and not any(a.names for a in axes):
            responses = Timeline.of(heights, measured.names)
    else:
        if observed is not None:
            raise InputError("observed needs measured to be one Estimate over all nodes.")
        parts = _by_node(measured, "measured", axes)
        responses = Timeline(
            [
                axis if axis.names or part is None else part._axis
                for part, axis in zip(parts, axes, strict=True)
            ]
        )
        observed = np.flatnonzero(np.repeat([part is not None for part in parts], heights))
        measured = _in_turn([part for part in parts if part is not None])
    if model_error is not None and not isinstance(model_error, Estimate):
        parts = _by_node(model_error, "model_error", responses.axes)
        model_error = _in_turn(
            [
                Estimate(np.zeros(h), std=0) if p is None else p
                for p, h in zip(parts, heights, strict=True)
            ]
        )

    gradient = _assembled(matrices, responses, parameters)
    sens = Sensitivities(np.concatenate(values), gradient, responses=responses.whole.names)
    problem = linear_problem(sens, prior, measured, observed, measurement_cross_cov, model_error)
    return Transient(*problem, mode, parameters, responses)


def _listed(given: Any, argument: str, nodes: int | None = None) -> list[Any]:
    if not isinstance(given, Sequence | np.ndarray) or getattr(given, "ndim", 1) == 0:
        raise InputError(
            f"{argument} must be a list with an item for each node, not {type(given).__name__}."
        )
    if nodes is not None and len(given) != nodes:
        raise InputError(f"{argument} has {len(given)} items for {nodes} nodes.")
    return list(given)


def _by_node(given: Any, argument: str, axes: Sequence[Axis]) -> list[Estimate | None]:
    """Each node's estimate, in the order of its responses."""
    parts = _listed(given, argument, len(axes))
    for nu, (part, axis) in enumerate(zip(parts, axes, strict=True)):
        if part is None:
            continue
        require_type(part, Estimate, f"{argument}[{nu}]")
        if len(part) != axis.size:
            raise InputError(
                f"{argument}[{nu}] has {len(part)} values for that node's {axis.size} responses."
            )
        rows = axis.called("response").match(part._axis, f"{argument}[{nu}]")
        if not is_everything(rows, axis.size):
            parts[nu] = part.select(np.argsort(rows))
    return parts


def _in_turn(parts: list[Estimate], axis: Axis | None = None) -> Estimate:
    """One estimate without the nodes' own names, which may repeat."""
    unnamed = [
        Estimate._of(p._mean, p._covariance, Axis(len(p), None, "value"), p._origin) for p in parts
    ]
    whole = Estimate.concatenate(unnamed or [Estimate([], std=[])])
    return Estimate._of(whole._mean, whole._covariance, axis or whole._axis, whole._origin)


def _widths(matrices: list[list[Any]]) -> list[int]:
    """The number of parameters at each node, from the first block in its column."""
    widths = []
    for mu in range(len(matrices)):
        given = (
            (nu, row[mu])
            for nu, row in enumerate(matrices)
            if len(row) > mu and row[mu] is not None
        )
        if (first := next(given, None)) is None:
            raise InputError(
                f"No block shows how many parameters node {mu} has. "
                f"Give blocks[{mu}][{mu}] as an array, even if it is zero or empty."
            )
        widths.append(np.atleast_2d(as_floats(first[1], f"blocks[{first[0]}][{mu}]")).shape[1])
    return widths


def _assembled(matrices: list[list[Any]], responses: Timeline, parameters: Timeline) -> Floats:
    """S of Eq. 25. The core skips its zeros."""
    rows, columns = responses.starts, parameters.starts
    gradient = zeros(rows[-1], columns[-1], what="The transient's sensitivity matrix")
    places = [slice(*columns[mu : mu + 2].tolist()) for mu in range(len(matrices))]
    for nu, row in enumerate(matrices):
        if not nu < len(row) <= len(matrices):
            raise InputError(f"blocks[{nu}] has {len(row)} blocks; node {nu} needs {nu + 1}.")
        strip = gradient[rows[nu] : rows[nu + 1]]
        for mu, given in enumerate(row):
            if given is None:
                continue
            target, argument = strip[:, places[mu]], f"blocks[{nu}][{mu}]"
            block = as_floats(given, argument)
            if block is not given:
                axes = responses.axes[nu], parameters.axes[mu]
                block = in_order(given, block, axes[-block.ndim :], argument)
            if block.shape != target.shape:
                block = np.atleast_2d(block)
                require_shape(
                    block,
                    target.shape,
                    argument,
                    f"{len(target)} responses and {target.shape[1]} parameters",
                )
            if mu > nu and block.any():
                raise InputError(
                    f"{argument} is not zero, but a response cannot depend on later parameters."
                )
            target[:] = block
        if not _core.all_finite(strip[:, : columns[nu + 1]]):
            for mu in range(nu + 1):
                require_finite(strip[:, places[mu]], f"blocks[{nu}][{mu}]")
    return gradient
