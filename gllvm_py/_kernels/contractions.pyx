"""Cells' second derivatives, carried to the features and columns of the two sides.

Each active feature of a side moves one variable of a cell, its `channel`, in proportion to a `partner` on the other
side. `pairs` says where in `second` the derivative in two channels is, or is -1.
"""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memset

from gllvm_py._kernels.arrays cimport Index, matrix, product, scratch, start_of, zeros

cnp.import_array()


def feature_curvature(const double[:, :, ::1] second, const Index[:, ::1] pairs, const Index[::1] channels,
                      const double[:, ::1] partners, bint of_sites):
    """For each of a tile's sites or species: features by features, summed over the rows of the other side."""
    cdef Index rows = second.shape[2 if of_sites else 1], others = partners.shape[0], width = channels.shape[0]
    cdef Index most = width * (width + 1) // 2, pair, count, f, g, k, i
    result = zeros(rows, width, width)
    cdef double* out = start_of(result)
    cdef Index[:, ::1] listed = np.empty((most + 1, 2), np.intp)
    cdef double* products = scratch((rows + others) * most)
    cdef double* sums = products + others * most
    with nogil:
        for pair in range(second.shape[0]):
            count = 0
            for f in range(width):
                for g in range(f + 1):
                    if pairs[channels[g], channels[f]] == pair:
                        listed[count, 0], listed[count, 1] = f, g
                        count += 1
            for i in range(others):
                for k in range(count):
                    products[i * count + k] = partners[i, listed[k, 0]] * partners[i, listed[k, 1]]
            product(matrix(&second[pair, 0, 0], second.shape[2], of_sites), matrix(products, count, False), sums,
                    rows, others, count)
            for i in range(rows):
                for k in range(count):
                    f, g = listed[k, 0], listed[k, 1]
                    out[(i * width + f) * width + g] = out[(i * width + g) * width + f] = sums[i * count + k]
    free(products)
    return result


def subtract_sandwiches(double[:, :, ::1] blocks, const double[:, :, ::1] jacobian, const double[:, :, ::1] curvature):
    """Take J'CJ, for each of a row's layers, from its block, and make that symmetric. Most of J is zeros."""
    cdef Index columns = blocks.shape[1], width = jacobian.shape[1], layers = jacobian.shape[0] // blocks.shape[0]
    cdef Index i, row, f, g, a, b
    cdef double* half = scratch(2 * width * columns)  # J'C, and then its transpose
    cdef double* turned = half + width * columns
    with nogil:
        for i in range(blocks.shape[0]):
            for row in range(i * layers, (i + 1) * layers):
                memset(half, 0, width * columns * sizeof(double))
                for f in range(width):
                    for a in range(columns):
                        if jacobian[row, f, a] != 0:
                            add_multiple(half + a * width, jacobian[row, f, a], &curvature[row, f, 0], width)
                for a in range(columns):
                    for g in range(width):
                        turned[g * columns + a] = half[a * width + g]
                for g in range(width):
                    for b in range(columns):
                        if jacobian[row, g, b] != 0:
                            add_multiple(&blocks[i, b, 0], -jacobian[row, g, b], turned + g * columns, columns)
            for a in range(columns):
                for b in range(a):
                    blocks[i, a, b] = blocks[i, b, a] = 0.5 * (blocks[i, a, b] + blocks[i, b, a])
    free(half)


cdef inline void add_multiple(double* target, double amount, const double* source, Index size) noexcept nogil:
    cdef Index k
    for k in range(size):
        target[k] += amount * source[k]


cdef inline void add_product(
    double* target, double amount, const double* left, const double* right, Index size
) noexcept nogil:
    cdef Index k
    for k in range(size):
        target[k] += amount * left[k] * right[k]


cdef class CrossKernel:
    """What joins the columns of our rows to those of all rows of the other side, whose arrays have those rows last.

    `twins` gives, for each of our features, the other side's active feature that is its partner, or -1.
    """

    cdef const double[:, :, ::1] jacobian, their_jacobian
    cdef const double[:, ::1] partners, their_partners
    cdef const Index[::1] channels, their_channels, twins
    cdef const Index[:, ::1] pairs
    cdef const unsigned char[:, ::1] their_entries
    cdef Index layers

    def __init__(self, ours, theirs, pairs, twins):
        self.jacobian, self.channels, self.layers = ours.jacobian, ours.channels, ours.layers
        self.pairs, self.twins, self.their_channels = pairs, twins, theirs.channels
        self.partners, self.their_partners = np.ascontiguousarray(ours.partners.T), theirs.partners
        self.their_jacobian = np.ascontiguousarray(theirs.jacobian.transpose(1, 2, 0))
        self.their_entries = np.any(self.their_jacobian, axis=2).view(np.uint8)

    def __call__(self, slice rows, const double[:, :, :] first, const double[:, :, :] second):
        """Rows by our columns by theirs by their rows, with the sign of an information.

        The cells' derivatives are our layered rows by theirs.
        """
        cdef Index start = rows.start, count = <Index>rows.stop - start, ours = self.jacobian.shape[2]
        cdef Index theirs = self.their_jacobian.shape[1], n = self.their_jacobian.shape[2], size = theirs * n
        cdef Index channel_count = self.pairs.shape[0], row
        result = zeros(count, ours, size)
        cdef double* out = start_of(result)
        cdef double* work = scratch((channel_count + 1) * size + 2 * n)
        cdef unsigned char[:, ::1] moves = np.zeros((channel_count, theirs + 1), np.uint8)
        cdef Index f, b
        for f in range(self.their_channels.shape[0]):
            for b in range(theirs):
                moves[self.their_channels[f], b] |= self.their_entries[f, b]
        with nogil:
            for row in range(count * self.layers):
                self.add_layer(start * self.layers + row, row, first, second, moves, work,
                               out + row // self.layers * ours * size)
        free(work)
        return result.reshape(count, ours, theirs, n)

    cdef void add_layer(self, Index row, Index cell_row, const double[:, :, :] first, const double[:, :, :] second,
                        const unsigned char[:, ::1] moves, double* work, double* out) noexcept nogil:
        cdef Index theirs = self.their_jacobian.shape[1], n = self.their_jacobian.shape[2], size = theirs * n
        cdef Index channel_count = self.pairs.shape[0], width = self.channels.shape[0], a, b, c, e, f, g, j, pair, stop
        cdef double* response = work + channel_count * size  # of our channel's slope to their columns
        cdef double* cells = response + size
        cdef double* own = cells + n
        cdef bint used
        memset(work, 0, channel_count * size * sizeof(double))  # how each channel moves with their columns
        for g in range(self.their_channels.shape[0]):
            for b in range(theirs):
                if self.their_entries[g, b]:
                    add_multiple(work + self.their_channels[g] * size + b * n, self.their_partners[row, g],
                                 &self.their_jacobian[g, b, 0], n)
        stop = 0
        while stop < width:
            f, c = stop, self.channels[stop]
            while stop < width and self.channels[stop] == c:
                stop += 1
            memset(response, 0, size * sizeof(double))
            for e in range(channel_count):
                pair, used = self.pairs[min(c, e), max(c, e)], False
                for b in range(theirs if pair >= 0 else 0):
                    if moves[e, b]:
                        for j in range(0 if used else n):
                            cells[j] = second[pair, cell_row, j]
                        used = True
                        add_product(response + b * n, 1.0, cells, work + e * size + b * n, n)
            for j in range(n if c < 2 else 0):
                cells[j] = first[c, cell_row, j]
            for a in range(self.jacobian.shape[2]):
                used = False
                for g in range(f, stop):
                    if self.jacobian[row, g, a] == 0:
                        continue
                    if not used:
                        memset(own, 0, n * sizeof(double))
                    used = True
                    add_multiple(own, self.jacobian[row, g, a], &self.partners[g, 0], n)
                    for b in range(theirs if self.twins[g] >= 0 else 0):  # the partner itself may move
                        if self.their_entries[self.twins[g], b]:
                            add_product(out + a * size + b * n, -self.jacobian[row, g, a], cells,
                                        &self.their_jacobian[self.twins[g], b, 0], n)
                for b in range(theirs if used else 0):
                    add_product(out + a * size + b * n, -1.0, own, response + b * n, n)
