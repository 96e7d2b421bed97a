"""A side's table as a linear function of x."""

cimport numpy as cnp
from numpy cimport ndarray

from gllvm_py._kernels.arrays cimport Index, doubles, start_of, zeros

cnp.import_array()


cdef class LinearTable:
    """`local_columns` are x at `local_index`. Each of the `entries` adds a multiple of a place in x to a cell."""

    cdef const Index[:, ::1] local_index
    cdef const Index[::1] local_columns, cells, places
    cdef const double[::1] amounts
    cdef Index width, size

    def __init__(self, Index width, local_columns, local_index, entries):
        rows, columns, self.places, self.amounts = entries
        self.width, self.local_columns, self.local_index = width, local_columns, local_index
        self.cells = rows * width + columns
        self.size = 1 + max(local_index.max(initial=-1), entries[2].max(initial=-1))

    cdef double* vector(self, ndarray x) except NULL:
        return doubles(x, max(cnp.PyArray_SIZE(x), self.size))

    def at(self, ndarray x):
        table = zeros(self.local_index.shape[0], self.width)
        cdef const double* values = self.vector(x)
        cdef double* out = start_of(table)
        cdef Index i, k
        with nogil:
            for i in range(self.local_index.shape[0]):
                for k in range(self.local_columns.shape[0]):
                    out[i * self.width + self.local_columns[k]] = values[self.local_index[i, k]]
            for k in range(self.cells.shape[0]):
                out[self.cells[k]] += self.amounts[k] * values[self.places[k]]
        return table

    def add_slope(self, ndarray slope, ndarray gradient):
        """Carry a slope in the table back to x."""
        cdef const double* given = doubles(slope, self.local_index.shape[0] * self.width)
        cdef double* out = self.vector(gradient)
        cdef Index i, k
        with nogil:
            for i in range(self.local_index.shape[0]):
                for k in range(self.local_columns.shape[0]):
                    out[self.local_index[i, k]] += given[i * self.width + self.local_columns[k]]
            for k in range(self.cells.shape[0]):
                out[self.places[k]] += self.amounts[k] * given[self.cells[k]]
