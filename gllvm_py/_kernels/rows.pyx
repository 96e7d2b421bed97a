"""From a row of a side's table to its features, and slopes back again.

Each side writes that map once, for one row. `RowMap` runs it over a table, and differentiates it for the curvature.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport copysign, cos, exp, expm1, fabs, sin, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy
from numpy cimport ndarray

from gllvm_py._kernels.arrays cimport Index, at, doubles, scratch, start_of, triangle, zeros
from gllvm_py._kernels.codes cimport *

cnp.import_array()

cdef enum:
    MEAN, VARIANCE, PRIOR, PARAMETERS, KINDS

cdef double ROW_STEP = 1e-6


cdef struct Features:
    # One row's features of each kind, or slopes in them. Layers of the mean and variance are `stride` apart.
    double* start[KINDS]
    Index stride[KINDS]


cdef struct Row:
    Index number
    const double* values
    const double* shared  # the packed covariance that components give the slots, or NULL
    const double* scales  # of the residuals
    bint joint  # `shared` has the residuals' covariance too
    double* work  # what `forward` leaves for `backward`


cdef inline void add_outer(const double* vector, Index d, double off_diagonal, double* packed) noexcept nogil:
    cdef Index a, b
    for a in range(d):
        for b in range(a + 1):
            packed[at(a, b)] += vector[a] * vector[b] * (1.0 if a == b else off_diagonal)


cdef inline void add_outer_slope(
    const double* vector, Index d, double diagonal, double off_diagonal, const double* slopes, double* out
) noexcept nogil:
    cdef Index a, b
    cdef double slope
    for a in range(d):
        for b in range(a + 1):
            slope = slopes[at(a, b)] * (diagonal if a == b else off_diagonal)
            out[a] += slope * vector[b]
            out[b] += slope * vector[a]


cdef inline void clear(double* values, Index size) noexcept nogil:
    cdef Index k
    for k in range(size):
        values[k] = 0.0


cdef class RowMap:
    """Features come in four kinds: for the predictor's mean, its variance, the prior on loadings, and the family.

    The first two have `layers` rows for each row of the table, and start with `constants`. Slopes come without those
    columns, and the prior's are the same for every row.
    """

    cdef readonly Index rows, layers
    cdef Index width, covariance_size, scale_count, work_size
    cdef Index widths[KINDS]
    cdef Index skipped[KINDS]
    cdef tuple constants

    cdef double forward(self, Row* row, Features* out) noexcept nogil:
        """Add to zeroed features, and return what the row adds to the objective by itself."""
        return 0

    cdef void backward(
        self, Row* row, Features* slopes, double* d_row, double* d_covariance, double* d_scales
    ) noexcept nogil:
        """Follows `forward`. Adds to zeroed slopes, that of the row's own part included."""

    cdef inline Index layers_of(self, int kind) noexcept nogil:
        return self.layers if kind < PRIOR else 1

    cdef Index feature_size(self) noexcept nogil:
        return self.layers * (self.widths[MEAN] + self.widths[VARIANCE]) + self.widths[PRIOR] + self.widths[PARAMETERS]

    cdef Features end_to_end(self, double* memory) noexcept nogil:
        cdef Features features
        cdef int kind
        for kind in range(KINDS):
            features.start[kind], features.stride[kind] = memory, self.widths[kind]
            memory += self.layers_of(kind) * self.widths[kind]
        return features

    cdef Row first_row(self, ndarray table, ndarray scales, ndarray shared, bint joint) except *:
        cdef Row row
        row.number, row.values, row.joint = 0, doubles(table, self.rows * self.width), joint
        row.shared = NULL if shared is None else doubles(shared, self.rows * self.covariance_size)
        row.scales = NULL if scales is None else doubles(scales, self.scale_count)
        return row

    cdef Features first_slopes(self, slopes) except *:
        cdef Features found
        cdef int kind
        for kind in range(KINDS):
            found.stride[kind] = 0 if kind == PRIOR else self.widths[kind]
            found.start[kind] = NULL if not self.widths[kind] else doubles(
                slopes[kind], self.widths[kind] * (1 if kind == PRIOR else self.rows * self.layers_of(kind)))
        return found

    cdef inline void advance(self, Row* row, Features* features, Index rows) noexcept nogil:
        cdef int kind
        row.number += rows
        row.values += rows * self.width
        if row.shared != NULL:
            row.shared += rows * self.covariance_size
        for kind in range(KINDS):
            features.start[kind] += rows * self.layers_of(kind) * features.stride[kind]

    def features(self, ndarray table, ndarray scales, ndarray shared, bint joint):
        """The four tables of features, and the rows' own part of the objective."""
        cdef Row row = self.first_row(table, scales, shared, joint)
        cdef Features out
        cdef double own = 0
        cdef const double* constant
        cdef Index i, count
        cdef int kind
        tables = []
        for kind in range(KINDS):
            count, out.stride[kind] = self.rows * self.layers_of(kind), self.skipped[kind] + self.widths[kind]
            tables.append(zeros(count, out.stride[kind]))
            out.start[kind] = start_of(tables[kind])
            if self.skipped[kind]:
                constant = doubles(self.constants[kind], self.rows * self.skipped[kind])
                for i in range(count):
                    memcpy(out.start[kind] + i * out.stride[kind], constant + i // self.layers * self.skipped[kind],
                           self.skipped[kind] * sizeof(double))
                out.start[kind] += self.skipped[kind]
        row.work = scratch(self.work_size)
        with nogil:
            for i in range(self.rows):
                own += self.forward(&row, &out)
                self.advance(&row, &out, 1)
        free(row.work)
        return tables, own

    def pull(self, ndarray table, ndarray scales, ndarray shared, bint joint, slopes):
        """From slopes in the features, those in the table, in the slots' packed covariance, and in the scales."""
        cdef Row row = self.first_row(table, scales, shared, joint)
        cdef Features given = self.first_slopes(slopes), unused
        by_table, by_covariance = zeros(self.rows, self.width), zeros(self.rows, self.covariance_size)
        by_scales = zeros(self.scale_count)
        cdef double* d_table = start_of(by_table)
        cdef double* d_covariance = start_of(by_covariance)
        cdef double* d_scales = start_of(by_scales)
        cdef Index i, size = self.feature_size()
        row.work = scratch(self.work_size + size)
        unused = self.end_to_end(row.work + self.work_size)
        with nogil:
            for i in range(self.rows):
                clear(unused.start[MEAN], size)
                self.forward(&row, &unused)
                self.backward(&row, &given, d_table + i * self.width, d_covariance + i * self.covariance_size, d_scales)
                self.advance(&row, &given, 1)
        free(row.work)
        return by_table, by_covariance, by_scales

    def differentiate(self, ndarray table, ndarray scales, ndarray shared, slopes, const Index[::1] columns,
                      const double[:, :] units, const double[:, ::1] free_entries, slice rows,
                      double[:, :, ::1] jacobian, double[:, :, ::1] prior_jacobian, double[:, :, ::1] blocks):
        """By differences in the given `columns`, fill these `rows` of three zeroed arrays.

        `jacobian` is layered rows by the features of the cells (mean, variance, family) by columns, and
        `prior_jacobian` likewise. `blocks` gets minus the second derivatives of the map, weighted by `slopes`, and the
        identity for an entry that is not free. Returns which features of the cells moved.
        """
        cdef Row row = self.first_row(table, scales, shared, False), moved
        cdef Features given = self.first_slopes(slopes), base, after
        cdef Index first = rows.start, last = rows.stop, size = self.feature_size(), width = self.width
        cdef Index state = size + width + self.covariance_size + self.scale_count, i, c, b, f, layer, offset
        cdef double step, change
        cdef int kind
        result = np.zeros(jacobian.shape[1], np.uint8)
        cdef unsigned char[::1] live = result
        row.work = scratch(self.work_size + 2 * state + width)
        base, after = self.end_to_end(row.work + self.work_size), self.end_to_end(row.work + self.work_size + state)
        cdef double* values = after.start[MEAN] + state
        with nogil:
            self.advance(&row, &given, first)
            for i in range(first, last):
                self.both_ways(&row, &given, &base)
                moved = row
                moved.values = <double*>memcpy(values, row.values, width * sizeof(double))
                for c in range(columns.shape[0]):
                    if not free_entries[i, c]:
                        blocks[i, c, c] = 1.0
                        continue
                    step = ROW_STEP * (fabs(values[columns[c]]) + units[i, columns[c]])
                    values[columns[c]] += step
                    self.both_ways(&moved, &given, &after)
                    values[columns[c]], step, offset = row.values[columns[c]], 1.0 / step, 0
                    for kind in range(KINDS):
                        for layer in range(self.layers_of(kind)):
                            for f in range(self.widths[kind]):
                                b = layer * self.widths[kind] + f
                                change = (after.start[kind][b] - base.start[kind][b]) * step
                                if change == 0:
                                    continue
                                if kind == PRIOR:
                                    prior_jacobian[i, f, c] = change
                                else:
                                    jacobian[i * self.layers + layer, offset + f, c], live[offset + f] = change, 1
                        offset += 0 if kind == PRIOR else self.widths[kind]
                    for b in range(columns.shape[0]):
                        change = base.start[MEAN][size + columns[b]] - after.start[MEAN][size + columns[b]]
                        blocks[i, c, b] = change * step * free_entries[i, b]
                self.advance(&row, &given, 1)
        free(row.work)
        return result.view(bool)

    cdef void both_ways(self, Row* row, Features* slopes, Features* out) noexcept nogil:
        """The features, followed in memory by the three results of `backward`."""
        cdef double* d_row = out.start[MEAN] + self.feature_size()
        clear(out.start[MEAN], self.feature_size() + self.width + self.covariance_size + self.scale_count)
        self.forward(row, out)
        self.backward(row, slopes, d_row, d_row + self.width, d_row + self.width + self.covariance_size)

    @property
    def shape(self):
        """For each kind of feature, the number of constant ones and of the others."""
        return [(self.skipped[kind], self.widths[kind]) for kind in range(KINDS)]


include "sites.pxi"
include "species.pxi"
