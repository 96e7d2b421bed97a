# The parts of log-densities that hold parameters but no predictor, taken once per distinct response.

cdef enum:
    SERIES_BATCH = 8

cdef double NEGLIGIBLE = 36.0  # log of the ratio at which a term no longer changes a sum


def negative_binomial_normaliser(const double[::1] y, const double[:, ::1] parameters):
    """lgamma(y + k) - lgamma(k) - y log k at k = 1 / phi, and its slope in phi. `parameters` has one row: phi."""
    result = np.empty((2, y.shape[0]))
    cdef double[:, ::1] out = result
    cdef const double* phi = &parameters[0, 0]
    cdef const double* count = &y[0]
    cdef double* value = &out[0, 0]
    cdef double* slope = &out[1, 0]
    cdef Py_ssize_t i
    cdef double size
    cdef Pair rising
    with nogil:
        for i in range(y.shape[0]):
            size = 1.0 / phi[i]
            rising = log_rising(count[i], size)
            value[i] = rising.value
            slope[i] = -rising.slope * size
    return result


cdef void tweedie_series(
    double y, double phi, double power, double* value, double* d_phi, double* d_power
) noexcept nogil:
    """Sum over the number of gamma summands, outwards from the largest term.

    The terms form a bell. Where it is wide, every `stride`-th gives the same sum to rounding.
    """
    cdef double a = power - 1.0, b = 2.0 - power, shape = b / a, log_y = vlog(y), log_scale = log_y - vlog(phi * a)
    cdef double per_term = shape * log_scale - vlog(phi * b)
    cdef double d_per_term = 1.0 / b - shape / a - log_scale / (a * a)
    cdef double peak = max(1.0, <double><long long>min(1e15, vexp(b * log_y) / (phi * b) + 0.5))
    cdef double stride = max(1.0, <double><long long>(sqrt(peak * a) / 2.0))
    cdef double top = peak * per_term - log_gamma(peak + 1.0).value - log_gamma(peak * shape).value
    cdef double mass = 0, mean_count = 0, mean_digamma = 0, first, count, direction, live
    cdef double counts[SERIES_BATCH]
    cdef double logs[SERIES_BATCH]
    cdef double weights[SERIES_BATCH]
    cdef double digammas[SERIES_BATCH]
    cdef Pair summands
    cdef int side, batch, k
    for side in range(2):
        direction = stride if side == 0 else -stride
        for batch in range(64):
            first = peak + direction * (side + batch * SERIES_BATCH)
            if first < 1.0:
                break
            for k in range(SERIES_BATCH):
                count = first + direction * k
                live = 1.0 if count >= 1.0 else 0.0
                count = count if count >= 1.0 else 1.0
                summands = log_gamma(count * shape)
                logs[k] = count * per_term - log_gamma(count + 1.0).value - summands.value - top
                weights[k] = live * vexp(logs[k])
                counts[k] = count * weights[k]
                digammas[k] = counts[k] * summands.slope
            mass += total(weights, SERIES_BATCH)
            mean_count += total(counts, SERIES_BATCH)
            mean_digamma += total(digammas, SERIES_BATCH)
            if not logs[SERIES_BATCH - 1] > -NEGLIGIBLE:
                break
    value[0] = top + vlog(mass * stride) - log_y
    d_phi[0] = -mean_count / (mass * phi * a)
    d_power[0] = (mean_count * d_per_term + mean_digamma / (a * a)) / mass


def tweedie_normaliser(const double[::1] y, const double[:, ::1] parameters):
    """The log of the series factor at positive y, and its slopes. `parameters` has two rows: phi and the power."""
    result = np.empty((3, y.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(y.shape[0]):
            tweedie_series(y[i], parameters[0, i], parameters[1, i], &out[0, i], &out[1, i], &out[2, i])
    return result
