"""Gauss-Hermite rules for the standard normal."""

from functools import cache

import numpy as np

# Nodes needed as the variance of the predictor grows, for an error under about 1e-5 in the worst cell.
VARIANCE_STEPS = np.array([0.1, 0.45, 1.0, 2.0, 4.0, 8.0, 16.0])
NODE_COUNTS = np.array([3, 5, 7, 11, 17, 27, 41, 61], np.intc)
NODES_PER_AXIS = {0: 1, 1: 15, 2: 7, 3: 5, 4: 4, 5: 3}


@cache
def gauss_hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


@cache
def rule_table() -> np.ndarray:
    """Entry k holds the nodes and the weights of the k-point rule."""
    table = np.zeros((NODE_COUNTS[-1] + 1, 2, NODE_COUNTS[-1]))
    for count in NODE_COUNTS:
        table[count, :, :count] = gauss_hermite(int(count))
    return table


def node_counts(variances: np.ndarray) -> np.ndarray:
    return NODE_COUNTS[np.searchsorted(VARIANCE_STEPS, np.nan_to_num(variances))]


@cache
def product_rule(axes: int, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Nodes (points by axes) and weights in several dimensions."""
    if axes == 0:
        return np.empty((1, 0)), np.ones(1)
    nodes, weights = gauss_hermite(count or NODES_PER_AXIS[axes])
    grid = np.indices((len(nodes),) * axes).reshape(axes, -1).T
    return np.ascontiguousarray(nodes[grid]), weights[grid].prod(axis=1)
