"""Plain pointers into NumPy arrays. In small fits, taking typed memoryviews would cost more than the arithmetic."""

cimport numpy as cnp
from libc.stdlib cimport malloc
from numpy cimport ndarray
from scipy.linalg.cython_blas cimport dgemm

ctypedef Py_ssize_t Index


cdef inline double* doubles(ndarray array, Index size) except NULL:
    cdef bint plain = cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_IS_C_CONTIGUOUS(array)
    if not plain or cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"The kernel needs {size} floats in C order.")
    return <double*>cnp.PyArray_DATA(array)


cdef inline double* start_of(ndarray array) noexcept:
    """Of an array that the kernel has just made."""
    return <double*>cnp.PyArray_DATA(array)


cdef inline Index width_of(ndarray table) except -1:
    if cnp.PyArray_NDIM(table) != 2:
        raise ValueError("The kernel needs a table.")
    return cnp.PyArray_DIM(table, 1)


cdef inline ndarray zeros(Index rows, Index columns=-1, Index depth=-1):
    cdef cnp.npy_intp shape[3]
    shape[0], shape[1], shape[2] = rows, columns, depth
    return cnp.PyArray_ZEROS(1 + (columns >= 0) + (depth >= 0), shape, cnp.NPY_DOUBLE, 0)


cdef inline double* scratch(Index size) except NULL:
    """The caller frees it."""
    cdef double* memory = <double*>malloc((size + 1) * sizeof(double))
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline Index at(Index row, Index column) noexcept nogil:
    """The place of an entry in a lower triangle that is packed row by row."""
    return row * (row + 1) // 2 + column


cdef inline Index triangle(Index order) noexcept nogil:
    return at(order, 0)


cdef struct Matrix:
    const double* start
    int stride  # between rows as stored
    bint transposed


cdef inline Matrix matrix(const double* start, Index stride, bint transposed) noexcept nogil:
    cdef Matrix result
    result.start, result.stride, result.transposed = start, max(stride, 1), transposed
    return result


cdef inline void product(Matrix left, Matrix right, double* out, int rows, int inner, int columns) noexcept nogil:
    """out = left @ right, all in C order, which BLAS sees as the transposes."""
    cdef double one = 1.0, zero = 0.0
    cdef char first = b"T" if right.transposed else b"N", second = b"T" if left.transposed else b"N"
    if rows and columns:
        dgemm(&first, &second, &columns, &rows, &inner, &one, <double*>right.start, &right.stride,
              <double*>left.start, &left.stride, &zero, out, &columns)
