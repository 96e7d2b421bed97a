"""Small dense matrices, one to a site or species.

A packed row holds a lower triangle, row by row.
"""

import numpy as np

from libc.math cimport exp, fabs, sqrt


def packed_outer(const double[:, :] vectors, double off_diagonal):
    """Each row's packed outer product with itself, with the entries off the diagonal multiplied as given."""
    cdef Py_ssize_t n = vectors.shape[0], d = vectors.shape[1], i, a, b, k
    result = np.empty((n, d * (d + 1) // 2))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(n):
            k = 0
            for a in range(d):
                for b in range(a + 1):
                    out[i, k] = vectors[i, a] * vectors[i, b] * (1.0 if a == b else off_diagonal)
                    k += 1
    return result


def packed_outer_slope(const double[:, :] vectors, const double[:, :] slopes, double off_diagonal):
    """Carry slopes in `packed_outer`'s result back to its vectors."""
    cdef Py_ssize_t n = vectors.shape[0], d = vectors.shape[1], i, a, b, k
    result = np.zeros((n, d))
    cdef double[:, ::1] out = result
    cdef double slope
    with nogil:
        for i in range(n):
            k = 0
            for a in range(d):
                for b in range(a + 1):
                    slope = slopes[i, k] * (1.0 if a == b else off_diagonal)
                    out[i, a] += slope * vectors[i, b]
                    out[i, b] += slope * vectors[i, a]
                    k += 1
    return result


cdef inline Py_ssize_t at(Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return row * (row + 1) // 2 + column


cdef inline void load_root(const double* packed, Py_ssize_t d, double* root) noexcept nogil:
    cdef Py_ssize_t a, b
    cdef double scale
    for b in range(d):
        scale = root[at(b, b)] = exp(packed[at(b, b)])
        for a in range(b + 1, d):
            root[at(a, b)] = packed[at(a, b)] * scale


def gaussian_moments(const double[:, ::1] table, const double[::1] scales, shared, bint joint):
    """The means and packed covariances of slots that gain scales * u, and u's divergence from the standard normal.

    A row holds u's mean; its packed Cholesky factor, as the log of the diagonal and each column's other entries
    relative to that diagonal; and then, if there are any, the slots' other means. `shared` is their other covariance,
    or None. If `joint`, that has u's in it already, and the Cholesky factor is ignored.
    """
    cdef Py_ssize_t n = table.shape[0], d = scales.shape[0], size = d * (d + 1) // 2, i, a, b, k
    cdef Py_ssize_t others = table.shape[1] - d - size
    means = np.zeros((n, max(d, others)))
    covariances = np.zeros((n, size)) if shared is None else shared.copy()
    cdef double[:, ::1] mean = means, covariance = covariances
    cdef double[::1] root = np.empty(size)
    cdef double divergence = 0, entry = 0
    with nogil:
        for i in range(n):
            for a in range(others):
                mean[i, a] = table[i, d + size + a]
            for a in range(d):
                mean[i, a] += scales[a] * table[i, a]
                divergence += 0.5 * table[i, a] * table[i, a]
            if joint:
                continue
            load_root(&table[i, d], d, &root[0])
            for a in range(d):
                for b in range(a + 1):
                    entry = 0
                    for k in range(b + 1):
                        entry += root[at(a, k)] * root[at(b, k)]
                    covariance[i, at(a, b)] += entry * scales[a] * scales[b]
                divergence += 0.5 * (entry - 1.0) - table[i, d + at(a, a)]
    return means, covariances, divergence


def gaussian_slopes(const double[:, ::1] table, const double[::1] scales, const double[:, :] d_mean,
                    const double[:, :] d_covariance, bint joint):
    """Carry slopes back through `gaussian_moments`, to the table and the scales, less the divergence's own slope."""
    cdef Py_ssize_t n = table.shape[0], d = scales.shape[0], size = d * (d + 1) // 2, i, a, b, k
    by_table, by_scales = np.zeros((n, table.shape[1])), np.zeros(d)
    cdef double[:, ::1] out = by_table
    cdef double[::1] d_scales = by_scales, root = np.empty(size)
    cdef double slope, d_log_diagonal
    with nogil:
        for i in range(n):
            for a in range(table.shape[1] - d - size):
                out[i, d + size + a] = d_mean[i, a]
            for a in range(d):
                out[i, a] = scales[a] * d_mean[i, a] - table[i, a]
                d_scales[a] += d_mean[i, a] * table[i, a]
            if joint:
                continue
            load_root(&table[i, d], d, &root[0])
            for k in range(d):
                d_log_diagonal = 1.0
                for a in range(k, d):
                    slope = d_covariance[i, at(a, a)] * scales[a] * root[at(a, k)]
                    for b in range(k, d):
                        slope += d_covariance[i, at(max(a, b), min(a, b))] * scales[b] * root[at(b, k)]
                    d_scales[a] += slope * root[at(a, k)]
                    slope = slope * scales[a] - root[at(a, k)]
                    out[i, d + at(a, k)] = slope * root[at(k, k)]
                    d_log_diagonal += slope * root[at(a, k)]
                out[i, d + at(k, k)] = d_log_diagonal
    return by_table, by_scales


cdef bint cholesky(const double[:, :, :] blocks, Py_ssize_t i, double ridge, double* root) noexcept nogil:
    """Factor block i with `ridge` times its absolute diagonal added; false if a pivot is not positive."""
    cdef Py_ssize_t a, b, k
    cdef double entry
    for a in range(blocks.shape[1]):
        for b in range(a + 1):
            entry = blocks[i, a, b]
            if a == b:
                entry += ridge * (fabs(entry) + 1e-8)
            for k in range(b):
                entry -= root[at(a, k)] * root[at(b, k)]
            if a > b:
                root[at(a, b)] = entry / root[at(b, b)]
            elif entry > 1e-13 * fabs(blocks[i, a, a]):
                root[at(a, a)] = sqrt(entry)
            else:
                return False
    return True


def inverse_roots(const double[:, :, :] blocks):
    """Lower triangles R with R'R the inverse of each block, and the relative ridge that each needed to be positive."""
    cdef Py_ssize_t n = blocks.shape[0], d = blocks.shape[1], i, a, b, k
    result, ridges = np.zeros((n, d, d)), np.zeros(n)
    cdef double[:, :, ::1] out = result
    cdef double[::1] ridge = ridges
    cdef double[::1] root = np.ones(d * (d + 1) // 2 + 1)
    cdef double entry
    with nogil:
        for i in range(n):
            if not cholesky(blocks, i, 0.0, &root[0]):
                ridge[i] = 1e-9
                while not cholesky(blocks, i, ridge[i], &root[0]) and ridge[i] < 1e12:
                    ridge[i] *= 30.0 if ridge[i] < 1e-3 else 3.0
                # Twice what just sufficed keeps the block away from singular.
                ridge[i] *= 2.0
                cholesky(blocks, i, ridge[i], &root[0])
            for a in range(d):
                for b in range(a + 1):
                    entry = 1.0 if a == b else 0.0
                    for k in range(b, a):
                        entry -= root[at(a, k)] * out[i, k, b]
                    out[i, a, b] = entry / root[at(a, a)]
    return result, ridges


def multiply(const double[:, :, :] blocks, const double[:, :] vectors):
    """Each block times its vector."""
    cdef Py_ssize_t n = blocks.shape[0], i, a, b
    result = np.empty((n, blocks.shape[1]))
    cdef double[:, ::1] out = result
    cdef double entry
    with nogil:
        for i in range(n):
            for a in range(blocks.shape[1]):
                entry = 0
                for b in range(blocks.shape[2]):
                    entry += blocks[i, a, b] * vectors[i, b]
                out[i, a] = entry
    return result


def quadratic_nodes(const double[:, :] slots, const double[:, :] covariances, const double[:, ::1] nodes,
                    Py_ssize_t axes, double ridge):
    """Each row's slots at each node of its Gaussian, followed by the squares of the first `axes`; and the packed roots.

    The nodes are standard normal, and move the leading slots, whose packed covariances are given.
    """
    cdef Py_ssize_t n = slots.shape[0], width = slots.shape[1], d = nodes.shape[1], i, q, a, b, k
    result, packed_roots = np.empty((n, nodes.shape[0], width + axes)), np.empty((n, d * (d + 1) // 2))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] root = packed_roots
    cdef double entry
    with nogil:
        for i in range(n):
            for a in range(d):
                for b in range(a + 1):
                    entry = covariances[i, at(a, b)]
                    for k in range(b):
                        entry -= root[i, at(a, k)] * root[i, at(b, k)]
                    root[i, at(a, b)] = sqrt(fabs(entry) + ridge) if a == b else entry / root[i, at(b, b)]
            for q in range(nodes.shape[0]):
                for a in range(width):
                    entry = slots[i, a]
                    for k in range(a + 1 if a < d else 0):
                        entry += root[i, at(a, k)] * nodes[q, k]
                    out[i, q, a] = entry
                    if a < axes:
                        out[i, q, width + a] = entry * entry
    return result, packed_roots


def quadratic_slopes(const double[:, :, ::1] layered, const double[:, ::1] root, const double[:, ::1] nodes,
                     Py_ssize_t axes, const double[:, :, :] slopes, double[:, ::1] d_covariances):
    """Carry slopes back through `quadratic_nodes`: returns those in the slots, and fills those in the covariances."""
    cdef Py_ssize_t n = layered.shape[0], width = layered.shape[2] - axes, d = nodes.shape[1], i, q, a, b, k
    result = np.zeros((n, width))
    cdef double[:, ::1] d_slots = result
    cdef double slope
    with nogil:
        for i in range(n):
            for q in range(nodes.shape[0]):
                for a in range(width):
                    slope = slopes[i, q, a]
                    if a < axes:
                        slope += 2.0 * layered[i, q, a] * slopes[i, q, width + a]
                    d_slots[i, a] += slope
                    for k in range(a + 1 if a < d else 0):
                        d_covariances[i, at(a, k)] += slope * nodes[q, k]
            # So far these are slopes in the root; its recursion, run backwards, makes them slopes in the covariance.
            for a in range(d - 1, -1, -1):
                for b in range(a, -1, -1):
                    slope = d_covariances[i, at(a, b)] / (root[i, at(b, b)] * (2.0 if a == b else 1.0))
                    if a != b:
                        d_covariances[i, at(b, b)] -= slope * root[i, at(a, b)]
                    d_covariances[i, at(a, b)] = slope
                    for k in range(b):
                        d_covariances[i, at(a, k)] -= slope * root[i, at(b, k)]
                        d_covariances[i, at(b, k)] -= slope * root[i, at(a, k)]
    return result
