"""The arithmetic of one optimiser step, which in small fits would otherwise cost more than the cells."""

import numpy as np

from scipy.linalg.cython_blas cimport daxpy, ddot


def two_loop(const double[:, :, ::1] pairs, const double[::1] inverses, Py_ssize_t first, Py_ssize_t count,
             gradient, solve):
    """The L-BFGS direction. `pairs` is a ring of (step, fall in the gradient), and holds `count` from `first` on."""
    rest = gradient.copy()
    cdef double[::1] vector = rest, shares = np.empty(count + 1)
    cdef int size = vector.shape[0], one = 1
    cdef Py_ssize_t k, at
    cdef double amount
    for k in range(count - 1, -1, -1):
        at = (first + k) % pairs.shape[0]
        shares[k] = inverses[at] * ddot(&size, <double*>&pairs[at, 0, 0], &one, &vector[0], &one)
        amount = -shares[k]
        daxpy(&size, &amount, <double*>&pairs[at, 1, 0], &one, &vector[0], &one)
    vector = direction = solve(rest)
    for k in range(count):
        at = (first + k) % pairs.shape[0]
        amount = shares[k] - inverses[at] * ddot(&size, <double*>&pairs[at, 1, 0], &one, &vector[0], &one)
        daxpy(&size, &amount, <double*>&pairs[at, 0, 0], &one, &vector[0], &one)
    return direction


cdef class GaugeStep:
    """The Newton step along shifts of the residuals by covariates, and stretches of those from `first_free` on.

    Loadings and own coefficients undo such a move, so the residuals' prior is its only curvature. Each index table
    holds places in x; `loadings` are the values, times the residual scales.
    """

    cdef const Py_ssize_t[:, :] residual_index, log_sd_index, loading_index, own_index
    cdef const double[:, :] residuals, loadings, design, inverse_gram
    cdef double[:, ::1] pull, shift, stretch
    cdef Py_ssize_t first_free

    def __init__(self, indices, residuals, loadings, design, inverse_gram, first_free):
        self.residual_index, self.log_sd_index, self.loading_index, self.own_index = indices
        self.residuals, self.loadings, self.design, self.inverse_gram = residuals, loadings, design, inverse_gram
        self.pull, self.shift = np.empty((2, design.shape[1], residuals.shape[1]))
        self.stretch, self.first_free = np.empty((residuals.shape[1],) * 2), first_free

    def add(self, const double[::1] gradient, step):
        self._amounts(gradient)
        self._move(step)
        return step

    cdef void _amounts(self, const double[::1] gradient) noexcept:
        cdef Py_ssize_t n = self.design.shape[0], own = self.design.shape[1], d = self.residuals.shape[1], i, a, b, k
        self.pull[:, :] = 0
        self.shift[:, :] = 0
        self.stretch[:, :] = 0
        for i in range(n):
            for a in range(d):
                for k in range(own):
                    self.pull[k, a] += self.design[i, k] * gradient[self.residual_index[i, a]]
                for b in range(d):
                    self.stretch[b, a] += self.residuals[i, b] * gradient[self.residual_index[i, a]]
                self.stretch[a, a] += gradient[self.log_sd_index[i, a]]
        for i in range(self.loadings.shape[0]):
            for a in range(d):
                for k in range(own):
                    self.pull[k, a] -= self.loadings[i, a] * gradient[self.own_index[i, k]]
                for b in range(d):
                    self.stretch[b, a] -= self.loadings[i, a] * gradient[self.loading_index[i, b]]
        for a in range(d):
            for k in range(own):
                for b in range(own):
                    self.shift[k, a] += self.inverse_gram[k, b] * self.pull[b, a]
            for b in range(a + 1):
                self.stretch[a, b] = (self.stretch[a, b] + self.stretch[b, a]) / (4 * n) * (b >= self.first_free)
                self.stretch[b, a] = self.stretch[a, b]

    cdef void _move(self, double[::1] step) noexcept:
        cdef Py_ssize_t own = self.design.shape[1], d = self.residuals.shape[1], i, a, k
        for i in range(self.design.shape[0]):
            for a in range(d):
                for k in range(own):
                    step[self.residual_index[i, a]] += self.design[i, k] * self.shift[k, a]
                for k in range(d):
                    step[self.residual_index[i, a]] += self.residuals[i, k] * self.stretch[k, a]
                step[self.log_sd_index[i, a]] += self.stretch[a, a]
        for i in range(self.loadings.shape[0]):
            for a in range(d):
                for k in range(own):
                    step[self.own_index[i, k]] -= self.loadings[i, a] * self.shift[k, a]
                for k in range(d):
                    step[self.loading_index[i, a]] -= self.loadings[i, k] * self.stretch[k, a]


def solve_blocks(
    const double[:, :, ::1] roots, const Py_ssize_t[:, ::1] index, const double[::1] right, double[::1] out
):
    """For each row, put R'R times its entries of `right` in the same entries of `out`, which start at zero."""
    cdef Py_ssize_t i, a, b
    cdef double whitened
    with nogil:
        for i in range(roots.shape[0]):
            for a in range(roots.shape[1]):
                whitened = 0
                for b in range(a + 1):
                    whitened += roots[i, a, b] * right[index[i, b]]
                for b in range(a + 1):
                    out[index[i, b]] += roots[i, a, b] * whitened
