# Closed forms for the expected log-density: exact where one exists, else the bounds that R's gllvm calls VA.

cdef inline Pair log_two_cosh(double x, double variance) noexcept nogil:
    """The Jaakkola-Jordan term log(2 cosh(r / 2)) at r^2 = x^2 + variance, and its slope in r^2."""
    cdef double r = sqrt(x * x + variance + 1e-12), tail = vexp(-r)
    return pair(0.5 * r + vlog(1.0 + tail), one_minus_exp(r) / (4.0 * r * (1.0 + tail)))


cdef void negative_binomial_bound(Run* run) noexcept nogil:
    cdef int i
    cdef double size = 1.0 / run.parameter[0]
    for i in range(run.n):
        run.eta[i] -= run.spread[i]
    negative_binomial(run)
    for i in range(run.n):
        run.point.value[i] -= size * run.spread[i]
        run.point.d_variance[i] = -0.5 * (run.point.d_mean[i] + size)
        run.point.d_parameter[0][i] += size * size * run.spread[i]


cdef void negative_binomial_1_bound(Run* run) noexcept nogil:
    cdef int i
    cdef double phi = run.parameter[0], log_phi = vlog(phi), logarithm = vlog1p(phi), euler = 0.5772156649015329
    cdef double s, t, by_s, by_t
    cdef Pair upper, lower
    for i in range(run.n):
        s, t = vexp(run.eta[i] + run.spread[i] - log_phi), vexp(run.eta[i] + run.variance[i] - log_phi)
        upper, lower = log_gamma(run.y[i] + s), log_gamma(1.0 + t)
        by_s, by_t = s * (upper.slope + euler - logarithm), -t * (lower.slope + euler)
        run.point.value[i] = (
            upper.value - lower.value + run.eta[i] + euler * (s - t)
            + (run.y[i] - 1.0) * log_phi - (run.y[i] + s) * logarithm)
        run.point.d_mean[i] = by_s + by_t + 1.0
        run.point.d_variance[i] = 0.5 * by_s + by_t
        run.point.d_parameter[0][i] = (run.y[i] - 1.0 - by_s - by_t) / phi - (run.y[i] + s) / (1.0 + phi)


cdef void probit_bound(Run* run) noexcept nogil:
    cdef int i
    log_density(run)
    for i in range(run.n):
        run.point.value[i] -= run.trials[i] * run.spread[i]
        run.point.d_variance[i] = -0.5 * run.trials[i]


cdef void cloglog_bound(Run* run) noexcept nogil:
    cdef int i
    cdef double count, inflated, excess
    log_density(run)
    for i in range(run.n):
        count = run.trials[i] - run.y[i] + (run.y[i] if run.y[i] > 1 else 1.0)
        inflated = count * vexp(run.eta[i] + run.spread[i])
        excess = inflated - count * vexp(run.eta[i])
        run.point.value[i] -= excess
        run.point.d_mean[i] -= excess
        run.point.d_variance[i] = -0.5 * inflated


cdef void logit_bound(Run* run) noexcept nogil:
    cdef int i
    cdef double lean
    cdef Pair term
    for i in range(run.n):
        term = log_two_cosh(run.eta[i], run.variance[i])
        lean = run.y[i] - 0.5 * run.trials[i]
        run.point.value[i] = lean * run.eta[i] - run.trials[i] * term.value
        run.point.d_mean[i] = lean - 2.0 * run.trials[i] * term.slope * run.eta[i]
        run.point.d_variance[i] = -run.trials[i] * term.slope


cdef inline void add_logistic_bound(Run* run, double* cutoffs, double sign, int slot) noexcept nogil:
    """Add the bound on log F(sign (cut-off - eta)), which vanishes at an open end."""
    cdef int i
    cdef double x, closed, slope
    cdef Pair term
    for i in range(run.n):
        closed = 1.0 if fabs(cutoffs[i]) < OPEN_END else 0.0
        x = sign * (cutoffs[i] - run.eta[i])
        term = log_two_cosh(x, run.variance[i])
        slope = closed * sign * (0.5 - 2.0 * x * term.slope)
        run.point.value[i] += closed * (0.5 * x - term.value)
        run.point.d_mean[i] -= slope
        run.point.d_variance[i] -= closed * term.slope
        run.point.d_parameter[slot][i] += slope


cdef void ordinal_logit_bound(Run* run) noexcept nogil:
    cdef int i
    cdef double gap
    for i in range(run.n):
        gap = one_minus_exp(run.high[i] - run.low[i])
        run.point.value[i] = vlog(gap)
        run.point.d_mean[i] = run.point.d_variance[i] = 0.0
        run.point.d_parameter[0][i] = 1.0 - 1.0 / gap
        run.point.d_parameter[1][i] = 1.0 / gap - 1.0
    add_logistic_bound(run, run.low, -1.0, 0)
    add_logistic_bound(run, run.high, 1.0, 1)


cdef void closed_form(Run* run) noexcept nogil:
    """Fill run.point with the expectation, or its bound, at run.mean and run.variance."""
    cdef int i
    for i in range(run.n):
        run.eta[i] = run.mean[i]
        run.spread[i] = 0.5 * run.variance[i]
    if run.density == NEGATIVE_BINOMIAL:
        negative_binomial_bound(run)
    elif run.density == NEGATIVE_BINOMIAL_1:
        negative_binomial_1_bound(run)
    elif run.link == PROBIT:
        probit_bound(run)
    elif run.link == CLOGLOG:
        cloglog_bound(run)
    elif run.link == LOGIT and has_classes(run.density):
        ordinal_logit_bound(run)
    elif run.link == LOGIT:
        logit_bound(run)
    else:
        log_density(run)


def log_share_kept(const double[::1] rooms, const double[::1] sds):
    """For a normal predictor, the log of the share of E exp that is left when it is cut off.

    The cut lies `rooms` SDs above the mean that the predictor has when weighted by its exp.
    """
    result = np.empty(rooms.shape[0])
    cdef double[::1] out = result
    cdef double below, above
    cdef Py_ssize_t i
    with nogil:
        for i in range(rooms.shape[0]):
            below = log_normal_cdf(rooms[i]).value
            above = sds[i] * (rooms[i] + 0.5 * sds[i]) + log_normal_cdf(-rooms[i] - sds[i]).value
            out[i] = above - log_logistic(above - below).value
    return result
