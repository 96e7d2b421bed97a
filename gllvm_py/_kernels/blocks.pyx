"""Small dense matrices, one to a site or species."""

import numpy as np

from libc.math cimport fabs, sqrt

from gllvm_py._kernels.arrays cimport at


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


def add_packed(const double[:, :, :] blocks, const Py_ssize_t[::1] slots, double[:, ::1] packed):
    """Add each symmetric block, which is over these increasing `slots`, to its row's packed triangle."""
    cdef Py_ssize_t i, a, b
    with nogil:
        for i in range(blocks.shape[0]):
            for a in range(slots.shape[0]):
                for b in range(a + 1):
                    packed[i, at(slots[a], slots[b])] += blocks[i, a, b]


def weights_gain(const double[:, :, :] covariances, const double[:, :, :] weights, const double[:, :, :] aims):
    """About the most that moving the rows' precisions W to `aims` can add to the bound, also where rows share effects.

    It is a quarter of the sum of tr((S dW)^2) / tr(S W), with a floor under the divisor.
    """
    cdef Py_ssize_t n = weights.shape[0], d = weights.shape[1], i, a, b, k
    cdef double[::1] shares = np.zeros(n)
    cdef double[:, ::1] change = np.empty((d, d))
    cdef double floor = 0, total = 0, entry
    with nogil:
        for i in range(n):
            for a in range(d):
                for b in range(d):
                    shares[i] += covariances[i, a, b] * weights[i, a, b]
            floor += 1e-3 * fabs(shares[i]) / n
        for i in range(n):
            for a in range(d):
                for b in range(d):
                    entry = 0
                    for k in range(d):
                        entry += covariances[i, a, k] * (aims[i, k, b] - weights[i, k, b])
                    change[a, b] = entry
            entry = 0
            for a in range(d):
                for b in range(d):
                    entry += change[a, b] * change[b, a]
            total += entry / (fabs(shares[i]) + floor + 1e-12)
    return 0.25 * total
