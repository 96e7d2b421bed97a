"""Sparse Cholesky factor and selected inverse, by dense panels.

SciPy has neither. A panel (supernode) is a run of columns with one pattern below the diagonal. It is stored
column by column, with a row for each of its own columns and then for each row of that pattern.
"""

import numpy as np

from libc.math cimport log
from scipy.linalg.cython_blas cimport dgemm, dsymm, dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf, dpotri

ctypedef Py_ssize_t Index

cdef double ONE = 1.0, MINUS_ONE = -1.0, ZERO = 0.0


cdef class Panels:
    """The pattern of a Cholesky factor."""

    cdef const Index[::1] first_column, row_start, rows, value_start, owner
    cdef Index count, tallest, largest

    def __init__(self, first_column, row_start, rows, value_start, owner):
        self.first_column, self.row_start, self.rows = first_column, row_start, rows
        self.value_start, self.owner = value_start, owner
        self.count, self.largest = len(first_column) - 1, np.diff(value_start).max()
        self.tallest = max(1, (np.diff(row_start) - np.diff(first_column)).max())

    cdef void exchange(self, const Index* below, int height, double* square, double* values, bint subtract,
                       Index* places) noexcept nogil:
        """Subtract the lower triangle of `square`, over rows `below`, from the panels that hold it, or read it."""
        cdef Index a, b, panel = -1, place, tall = 0
        cdef double* column
        for b in range(height):
            if self.owner[below[b]] != panel:
                panel = self.owner[below[b]]
                tall = self.row_start[panel + 1] - self.row_start[panel]
                place = 0
                for a in range(b, height):
                    while self.rows[self.row_start[panel] + place] != below[a]:
                        place += 1
                    places[a] = place
            column = values + self.value_start[panel] + (below[b] - self.first_column[panel]) * tall
            if subtract:
                for a in range(b, height):
                    column[places[a]] -= square[b * height + a]
            else:
                for a in range(b, height):
                    square[b * height + a] = column[places[a]]

    def factor(self, double[::1] values):
        """Overwrite a matrix with its factor. Returns its log-determinant, or NaN if it is not positive definite."""
        cdef double[::1] square = np.empty(self.tallest * self.tallest)
        cdef Index[::1] places = np.empty(self.tallest, np.intp)
        cdef Index s, k
        cdef int width, tall, height, failed = 0
        cdef double* panel
        cdef double log_determinant = 0
        with nogil:
            for s in range(self.count):
                width = self.first_column[s + 1] - self.first_column[s]
                tall = self.row_start[s + 1] - self.row_start[s]
                height, panel = tall - width, &values[self.value_start[s]]
                dpotrf("L", &width, panel, &tall, &failed)
                if failed:
                    break
                for k in range(width):
                    log_determinant += 2.0 * log(panel[k * (tall + 1)])
                if height:
                    dtrsm("R", "L", "T", "N", &height, &width, &ONE, panel, &tall, panel + width, &tall)
                    dsyrk("L", "N", &height, &width, &ONE, panel + width, &tall, &ZERO, &square[0], &height)
                    self.exchange(&self.rows[self.row_start[s] + width], height, &square[0], &values[0], True,
                                  &places[0])
        return np.nan if failed else log_determinant

    def invert(self, double[::1] values):
        """Overwrite a factor with the inverse's entries on the same pattern, by Takahashi's recursion."""
        cdef double[::1] square = np.empty(self.tallest * self.tallest)
        cdef double[::1] product = np.empty(self.largest)
        cdef Index[::1] places = np.empty(self.tallest, np.intp)
        cdef Index s, a, b
        cdef int width, tall, height, failed
        cdef double* panel
        with nogil:
            for s in range(self.count - 1, -1, -1):
                width = self.first_column[s + 1] - self.first_column[s]
                tall = self.row_start[s + 1] - self.row_start[s]
                height, panel = tall - width, &values[self.value_start[s]]
                if height:
                    dtrsm("R", "L", "N", "N", &height, &width, &ONE, panel, &tall, panel + width, &tall)
                dpotri("L", &width, panel, &tall, &failed)
                if not height:
                    continue
                self.exchange(&self.rows[self.row_start[s] + width], height, &square[0], &values[0], False, &places[0])
                dsymm("L", "L", &height, &width, &MINUS_ONE, &square[0], &height, panel + width, &tall,
                      &ZERO, &product[0], &height)
                dgemm("T", "N", &width, &width, &height, &MINUS_ONE, panel + width, &tall, &product[0], &height,
                      &ONE, panel, &tall)
                for b in range(width):
                    for a in range(height):
                        panel[b * tall + width + a] = product[b * height + a]

    def solve(self, const double[::1] values, double[:, ::1] right):
        """Overwrite the columns of `right` with solutions, given the factor."""
        cdef int columns = right.shape[1], width, tall, height
        cdef double[:, ::1] part = np.empty((self.tallest, columns))
        cdef Index s, a, k
        cdef const Index* below
        cdef double* panel
        cdef double* own
        cdef int step
        with nogil:
            for step in range(2 * self.count):
                s = step if step < self.count else 2 * self.count - 1 - step
                width = self.first_column[s + 1] - self.first_column[s]
                tall = self.row_start[s + 1] - self.row_start[s]
                height, panel = tall - width, <double*>&values[self.value_start[s]]
                below, own = &self.rows[self.row_start[s]] + width, &right[self.first_column[s], 0]
                # BLAS sees the transpose of `right`.
                if step < self.count:
                    dtrsm("R", "L", "T", "N", &columns, &width, &ONE, panel, &tall, own, &columns)
                    if height:
                        dgemm("N", "T", &columns, &height, &width, &ONE, own, &columns, panel + width, &tall,
                              &ZERO, &part[0, 0], &columns)
                    for a in range(height):
                        for k in range(columns):
                            right[below[a], k] -= part[a, k]
                else:
                    for a in range(height):
                        for k in range(columns):
                            part[a, k] = right[below[a], k]
                    if height:
                        dgemm("N", "N", &columns, &width, &height, &MINUS_ONE, &part[0, 0], &columns, panel + width,
                              &tall, &ONE, own, &columns)
                    dtrsm("R", "L", "N", "N", &columns, &width, &ONE, panel, &tall, own, &columns)
