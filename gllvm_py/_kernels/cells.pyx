"""The expected log-density of each cell of a tile, and its slopes."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from numpy cimport ndarray

from gllvm_py._kernels.arrays cimport Index, doubles, matrix, product, scratch, start_of, width_of, zeros
from gllvm_py._kernels.codes cimport *
from gllvm_py._kernels.vecmath cimport Pair, log_gamma, log_rising, mills, pair, total, vexp, vlog, vlog1p

cnp.import_array()

include "densities.pxi"
include "bounds.pxi"
include "normalisers.pxi"

# Curvature is a central difference of the analytic slope; this step leaves a relative error near 1e-7.
cdef double TAYLOR_STEP = 1e-3
cdef double CUT_WIDTH = 0.02
cdef double LEAST_VARIANCE = 1e-12


cdef struct Piece:
    # One part of a family: a density, taken by one rule, on some of a species' cells.
    int cells
    int density
    int link
    int rule
    int first_parameter
    int first_odds
    int odds_count
    int cutoff_count


cdef struct Nodes:
    int count
    const double* points
    const double* weights


cdef inline bint uses_slot(Run* run, int slot) noexcept nogil:
    return run.slots >> slot & 1


cdef void log_density_with_inflation(Run* run) noexcept nogil:
    log_density(run)
    if uses_slot(run, 2):
        inflate(run)


cdef void start_sum(Run* run) noexcept nogil:
    cdef int k
    cdef size_t size = run.n * sizeof(double)
    memset(run.spread, 0, size)
    memset(run.expected.value, 0, size)
    memset(run.expected.d_mean, 0, size)
    memset(run.expected.d_variance, 0, size)
    for k in range(SLOTS):
        if uses_slot(run, k):
            memset(run.expected.d_parameter[k], 0, size)


cdef void quadrature(Run* run, Nodes nodes) noexcept nogil:
    cdef int i, k, node
    cdef double point, weight
    cdef double sd[RUN]
    start_sum(run)
    for i in range(run.n):
        sd[i] = sqrt(run.variance[i] + LEAST_VARIANCE)
    for node in range(nodes.count):
        point, weight = nodes.points[node], nodes.weights[node]
        for i in range(run.n):
            run.eta[i] = run.mean[i] + point * sd[i]
        log_density_with_inflation(run)
        for i in range(run.n):
            run.expected.value[i] += weight * run.point.value[i]
            run.expected.d_mean[i] += weight * run.point.d_mean[i]
            run.expected.d_variance[i] += (0.5 * weight * point) * run.point.d_mean[i]
        for k in range(SLOTS):
            if uses_slot(run, k):
                for i in range(run.n):
                    run.expected.d_parameter[k][i] += weight * run.point.d_parameter[k][i]
    for i in range(run.n):
        run.expected.d_variance[i] /= sd[i]


cdef void taylor(Run* run, bint concave) noexcept nogil:
    """f(mean) + variance f''(mean) / 2, into run.point. If `concave`, a positive f'' is smoothly cut to zero."""
    cdef int i, k, side
    cdef double second, size
    cdef double weight[RUN]
    start_sum(run)
    for side in range(-1, 2, 2):
        for i in range(run.n):
            run.eta[i] = run.mean[i] + side * TAYLOR_STEP
        log_density_with_inflation(run)
        for i in range(run.n):
            run.expected.d_mean[i] += run.point.d_mean[i]
            run.expected.d_variance[i] += (side / (2.0 * TAYLOR_STEP)) * run.point.d_mean[i]
        for k in range(SLOTS):
            if uses_slot(run, k):
                for i in range(run.n):
                    run.expected.d_parameter[k][i] += run.point.d_parameter[k][i]
    memcpy(run.eta, run.mean, run.n * sizeof(double))
    log_density_with_inflation(run)
    for i in range(run.n):
        weight[i] = run.variance[i] * (0.5 / (TAYLOR_STEP * TAYLOR_STEP))
    if concave:
        for i in range(run.n):
            second = run.expected.d_variance[i]
            size = sqrt(second * second + CUT_WIDTH * CUT_WIDTH)
            run.expected.d_variance[i] = 0.5 * (second - size)
            weight[i] *= 0.5 * (1.0 - second / size)
    for i in range(run.n):
        run.point.d_variance[i] = 0.5 * run.expected.d_variance[i]
        run.point.value[i] += run.variance[i] * run.point.d_variance[i]
        run.point.d_mean[i] += weight[i] * (run.expected.d_mean[i] - 2.0 * run.point.d_mean[i])
    for k in range(SLOTS):
        if uses_slot(run, k):
            for i in range(run.n):
                run.point.d_parameter[k][i] += weight[i] * (
                    run.expected.d_parameter[k][i] - 2.0 * run.point.d_parameter[k][i])


cdef Terms* expectation(Run* run, int rule, Nodes nodes) noexcept nogil:
    cdef size_t size = run.n * sizeof(double)
    if rule == QUADRATURE:
        quadrature(run, nodes)
        return &run.expected
    if rule == TAYLOR or rule == CONCAVE_TAYLOR:
        taylor(run, rule == CONCAVE_TAYLOR)
    elif rule == CLOSED_FORM:
        closed_form(run)
        if uses_slot(run, 2):
            inflate(run)
    else:
        memcpy(run.eta, run.mean, size)
        memset(run.spread, 0, size)
        log_density_with_inflation(run)
        memset(run.point.d_variance, 0, size)
    return &run.point


cdef inline int select(int cells, const double* y, int n, int* chosen) noexcept nogil:
    """List the cells that a piece covers; a missing response, NaN, is in none."""
    cdef int i, count = 0
    for i in range(n):
        chosen[count] = i
        if cells == ALL_CELLS:
            count += y[i] == y[i]
        elif cells == ZEROS:
            count += y[i] == 0
        elif cells == POSITIVES:
            count += y[i] > 0
        elif cells == INTERIOR:
            count += (y[i] > 0) & (y[i] < 1)
        else:
            count += (y[i] == 0) | (y[i] == 1)
    return count


cdef inline void gather(double* target, const double* source, const int* chosen, int count, bint whole) noexcept nogil:
    """Copy the chosen cells, and repeat the last to fill a vector register."""
    cdef int i
    if whole:
        memcpy(target, source, count * sizeof(double))
    else:
        for i in range(count):
            target[i] = source[chosen[i]]
    for i in range(count, (count + 3) // 4 * 4):
        target[i] = target[count - 1]


cdef inline void scatter(double* target, const double* source, const int* chosen, int count, bint whole) noexcept nogil:
    cdef int i
    if whole:
        for i in range(count):
            target[i] += source[i]
    else:
        for i in range(count):
            target[chosen[i]] += source[i]


cdef inline int class_of(int density, double y) noexcept nogil:
    return <int>y if density == ORDINAL else (y > 0) + (y >= 1)


cdef void prepare(Run* run, const Piece* piece, const double* parameters) noexcept nogil:
    """Load a piece's parameters, and what its density needs of y."""
    cdef int i, k
    cdef const double* own = parameters + piece.first_parameter
    run.density, run.link = piece.density, piece.link
    run.ends_only = has_classes(piece.density) and (piece.cells == ZEROS or piece.cells == ENDS)
    run.slots = (1 << parameter_count(piece.density)) - 1
    for k in range(2):
        run.parameter[2 + k] = parameters[piece.first_odds + k] if k < piece.odds_count else 0.0
        run.slots |= (k < piece.odds_count) << (2 + k)
    if has_classes(piece.density):
        for i in range(run.n):
            k = class_of(piece.density, run.y[i])
            run.low[i] = own[k - 1] if k > 0 else -OPEN_END
            run.high[i] = own[k] if k < piece.cutoff_count else OPEN_END
        return
    for k in range(parameter_count(piece.density)):
        run.parameter[k] = own[k]
    if piece.density == GAMMA or piece.density == BETA:
        for i in range(run.n):
            run.low[i] = vlog(run.y[i])
            run.high[i] = vlog1p(-run.y[i])


cdef void add_parameter_slopes(Run* run, const Piece* piece, Terms* terms, int count, double* slopes) noexcept nogil:
    cdef int i, k
    cdef double* own = slopes + piece.first_parameter
    for k in range(piece.odds_count):
        slopes[piece.first_odds + k] += total(terms.d_parameter[2 + k], count)
    if run.ends_only:
        own[0] += total(terms.d_parameter[1], count)
        own[piece.cutoff_count - 1] += total(terms.d_parameter[0], count)
    elif has_classes(piece.density):
        for i in range(count):
            k = class_of(piece.density, run.y[i])
            if k > 0:
                own[k - 1] += terms.d_parameter[0][i]
            if k < piece.cutoff_count:
                own[k] += terms.d_parameter[1][i]
    else:
        for k in range(parameter_count(piece.density)):
            own[k] += total(terms.d_parameter[k], count)


cdef void weigh(Run* run, Terms* terms, const double* weights) noexcept nogil:
    cdef int i, k
    for i in range(run.n):
        terms.value[i] *= weights[i]
        terms.d_mean[i] *= weights[i]
        terms.d_variance[i] *= weights[i]
    for k in range(SLOTS):
        if uses_slot(run, k):
            for i in range(run.n):
                terms.d_parameter[k][i] *= weights[i]


include "tiles.pxi"
