# Log-densities over a run of cells of one species, with their slopes in the predictor and in the parameters.
# Terms that hold no predictor and cost a gamma function per value are left to the family's normaliser.

cdef enum:
    RUN = 256
    SLOTS = 4  # two parameters of the density, then the odds of extra zeros and of extra full counts

cdef double OPEN_END = 1e6
cdef double NORMAL_PEAK = 0.3989422804014327


cdef struct Terms:
    double value[RUN]
    double d_mean[RUN]
    double d_variance[RUN]
    double d_parameter[SLOTS][RUN]


cdef struct Run:
    int n
    int density
    int link
    int slots
    bint ends_only
    double parameter[SLOTS]
    double y[RUN]
    double trials[RUN]
    double low[RUN]  # cut-off below y, or log y
    double high[RUN]  # cut-off above y, or log(1 - y)
    double mean[RUN]
    double variance[RUN]
    double eta[RUN]
    double spread[RUN]  # half the predictor's variance, for densities whose expectation is exact
    Terms point
    Terms expected


cdef struct Split:
    double success
    double failure
    double slope


cdef inline Pair log_logistic(double x) noexcept nogil:
    cdef double tail = vexp(-fabs(x))
    return pair((x if x < 0 else 0.0) - vlog(1.0 + tail), (1.0 if x < 0 else tail) / (1.0 + tail))


cdef inline Pair log_normal_cdf(double x) noexcept nogil:
    cdef double bell = vexp(-0.5 * x * x), scaled_tail = NORMAL_PEAK * mills(fabs(x))
    cdef double mass = scaled_tail if x < 0 else 1.0 - bell * scaled_tail
    return pair(vlog(mass) - (0.5 * x * x if x < 0 else 0.0), NORMAL_PEAK * (1.0 if x < 0 else bell) / mass)


cdef inline double one_minus_exp(double rate) noexcept nogil:
    cdef double series = rate * (1 - rate * (1.0 / 2 - rate * (1.0 / 6 - rate * (1.0 / 24 - rate * (1.0 / 120)))))
    cdef double direct = 1.0 - vexp(-rate)
    return series if rate < 5e-3 else direct


cdef inline Pair log_success(int link, double x) noexcept nogil:
    if link == LOGIT:
        return log_logistic(x)
    if link == PROBIT:
        return log_normal_cdf(x)
    cdef double rate = vexp(x), mass = one_minus_exp(rate)
    return pair(vlog(mass), vexp(x - rate) / mass)


cdef inline Pair log_failure(int link, double x) noexcept nogil:
    if link == CLOGLOG:
        return pair(-vexp(x), -vexp(x))
    cdef Pair mirrored = log_success(link, -x)
    return pair(mirrored.value, -mirrored.slope)


cdef inline Split split(int link, double x) noexcept nogil:
    """The inverse link, its complement and its slope, each accurate in both tails."""
    cdef Split result
    cdef double small
    if link == CLOGLOG:
        result.success = one_minus_exp(vexp(x))
        result.failure = vexp(-vexp(x))
        result.slope = vexp(x - vexp(x))
        return result
    if link == LOGIT:
        small = vexp(-fabs(x))
        small = small / (1.0 + small)
        result.slope = small * (1.0 - small)
    else:
        result.slope = NORMAL_PEAK * vexp(-0.5 * x * x)
        small = result.slope * mills(fabs(x))
    result.success = small if x < 0 else 1.0 - small
    result.failure = 1.0 - small if x < 0 else small
    return result


cdef void poisson(Run* run) noexcept nogil:
    cdef int i
    cdef double rate
    for i in range(run.n):
        rate = vexp(run.eta[i] + run.spread[i])
        run.point.value[i] = run.y[i] * run.eta[i] - rate
        run.point.d_mean[i] = run.y[i] - rate
        run.point.d_variance[i] = -0.5 * rate


cdef void gaussian(Run* run) noexcept nogil:
    cdef int i
    cdef double sd = run.parameter[0], precision = 1.0 / (sd * sd), constant = vlog(NORMAL_PEAK / sd), error, square
    for i in range(run.n):
        error = run.y[i] - run.eta[i]
        square = (error * error + 2.0 * run.spread[i]) * precision
        run.point.value[i] = constant - 0.5 * square
        run.point.d_mean[i] = error * precision
        run.point.d_variance[i] = -0.5 * precision
        run.point.d_parameter[0][i] = (square - 1.0) * (1.0 / sd)


cdef void gamma(Run* run) noexcept nogil:
    cdef int i
    cdef double shape = run.parameter[0], log_shape = vlog(shape), ratio, core
    cdef Pair normaliser = log_gamma(shape)
    for i in range(run.n):
        ratio = run.y[i] * vexp(run.spread[i] - run.eta[i])
        core = log_shape + run.low[i] - run.eta[i] - ratio
        run.point.value[i] = shape * core - run.low[i] - normaliser.value
        run.point.d_mean[i] = shape * (ratio - 1.0)
        run.point.d_variance[i] = -0.5 * shape * ratio
        run.point.d_parameter[0][i] = core + 1.0 - normaliser.slope


cdef void tweedie(Run* run) noexcept nogil:
    cdef int i
    cdef double inverse = 1.0 / run.parameter[0], a = run.parameter[1] - 1.0, b = 1.0 - a, eta, c, left, right
    for i in range(run.n):
        eta, c = run.eta[i], run.spread[i]
        left = run.y[i] * vexp(a * (a * c - eta)) * (inverse / a)
        right = vexp(b * (b * c + eta)) * (inverse / b)
        run.point.value[i] = -left - right
        run.point.d_mean[i] = a * left - b * right
        run.point.d_variance[i] = -0.5 * (a * a * left + b * b * right)
        run.point.d_parameter[0][i] = (left + right) * inverse
        run.point.d_parameter[1][i] = left * (eta - 2 * a * c + 1.0 / a) + right * (eta + 2 * b * c - 1.0 / b)


cdef void negative_binomial(Run* run) noexcept nogil:
    cdef int i
    cdef double phi = run.parameter[0], size = 1.0 / phi, mu, logarithm, share
    for i in range(run.n):
        run.point.d_mean[i] = vexp(run.eta[i])
    for i in range(run.n):
        mu = run.point.d_mean[i]
        logarithm = vlog1p(phi * mu)
        share = (run.y[i] + size) * (mu * (1.0 / (1.0 + phi * mu)))
        run.point.value[i] = run.y[i] * run.eta[i] - (run.y[i] + size) * logarithm
        run.point.d_mean[i] = run.y[i] - phi * share
        run.point.d_parameter[0][i] = size * size * logarithm - share


cdef void negative_binomial_1(Run* run) noexcept nogil:
    cdef int i
    cdef double phi = run.parameter[0], inverse = 1.0 / phi, logarithm = vlog1p(phi), size
    cdef Pair rising
    for i in range(run.n):
        size = vexp(run.eta[i]) * inverse
        rising = log_rising(run.y[i], size)
        run.point.value[i] = rising.value + run.y[i] * (run.eta[i] - logarithm) - size * logarithm
        run.point.d_mean[i] = rising.slope + run.y[i] - size * logarithm
        run.point.d_parameter[0][i] = (size * logarithm - rising.slope) * inverse - (run.y[i] + size) * (1 / (1 + phi))


cdef inline void bernoulli(Run* run, int link) noexcept nogil:
    """For the symmetric links, where one tail serves both outcomes."""
    cdef int i
    cdef double sign
    cdef Pair outcome
    for i in range(run.n):
        sign = 2.0 * run.y[i] - 1.0
        outcome = log_success(link, sign * run.eta[i])
        run.point.value[i] = outcome.value
        run.point.d_mean[i] = sign * outcome.slope


cdef inline void binomial(Run* run, int link) noexcept nogil:
    cdef int i
    cdef double failures
    cdef Pair success, failure
    for i in range(run.n):
        success, failure = log_success(link, run.eta[i]), log_failure(link, run.eta[i])
        failures = run.trials[i] - run.y[i]
        run.point.value[i] = run.y[i] * success.value + failures * failure.value
        run.point.d_mean[i] = run.y[i] * success.slope + failures * failure.slope


cdef inline void beta_binomial(Run* run, int link) noexcept nogil:
    """The parameter is the reciprocal of the precision, so that the binomial limit is at zero."""
    cdef int i
    cdef double precision = 1.0 / run.parameter[0], failures
    cdef Split mu
    cdef Pair hits, misses, both
    for i in range(run.n):
        mu = split(link, run.eta[i])
        failures = run.trials[i] - run.y[i]
        hits = log_rising(run.y[i], precision * mu.success)
        misses = log_rising(failures, precision * mu.failure)
        both = log_rising(run.trials[i], precision)
        run.point.value[i] = (
            hits.value + misses.value - both.value + run.y[i] * vlog(mu.success) + failures * vlog(mu.failure))
        run.point.d_mean[i] = mu.slope * ((hits.slope + run.y[i]) / mu.success - (misses.slope + failures) / mu.failure)
        run.point.d_parameter[0][i] = (both.slope - hits.slope - misses.slope) * precision


cdef inline void beta(Run* run, int link) noexcept nogil:
    cdef int i
    cdef double precision = run.parameter[0], pull_up, pull_down
    cdef Split mu
    cdef Pair both = log_gamma(precision), left, right
    for i in range(run.n):
        mu = split(link, run.eta[i])
        left, right = log_gamma(precision * mu.success), log_gamma(precision * mu.failure)
        pull_up, pull_down = run.low[i] - left.slope, run.high[i] - right.slope
        run.point.value[i] = (
            both.value - left.value - right.value
            + (precision * mu.success - 1.0) * run.low[i] + (precision * mu.failure - 1.0) * run.high[i])
        run.point.d_mean[i] = precision * mu.slope * (pull_up - pull_down)
        run.point.d_parameter[0][i] = both.slope + mu.success * pull_up + mu.failure * pull_down


cdef inline void end_class(Run* run, int link) noexcept nogil:
    """The lowest class or the highest, which have one cut-off."""
    cdef int i
    cdef Pair mass
    for i in range(run.n):
        mass = log_success(link, run.high[i] - run.eta[i] if run.y[i] == 0 else run.eta[i] - run.low[i])
        run.point.value[i] = mass.value
        run.point.d_mean[i] = -mass.slope if run.y[i] == 0 else mass.slope
        run.point.d_parameter[0][i] = 0.0 if run.y[i] == 0 else -mass.slope
        run.point.d_parameter[1][i] = mass.slope if run.y[i] == 0 else 0.0


cdef void ordinal_logit(Run* run) noexcept nogil:
    """The mass is F(high - eta) F(eta - low) (1 - exp(low - high))."""
    cdef int i
    cdef double under, over, under_tail, over_tail, gap, inverse, d_under, d_over, d_gap
    for i in range(run.n):
        under, over = run.high[i] - run.eta[i], run.eta[i] - run.low[i]
        under_tail, over_tail = vexp(-fabs(under)), vexp(-fabs(over))
        gap = one_minus_exp(run.high[i] - run.low[i])
        inverse = 1.0 / ((1.0 + under_tail) * (1.0 + over_tail))
        d_under = (1.0 if under < 0 else under_tail) * (1.0 + over_tail) * inverse
        d_over = (1.0 if over < 0 else over_tail) * (1.0 + under_tail) * inverse
        d_gap = 1.0 / gap - 1.0
        run.point.value[i] = (under if under < 0 else 0.0) + (over if over < 0 else 0.0) + vlog(gap * inverse)
        run.point.d_mean[i] = d_over - d_under
        run.point.d_parameter[0][i] = -d_over - d_gap
        run.point.d_parameter[1][i] = d_under + d_gap


cdef void ordinal_probit(Run* run) noexcept nogil:
    """The interval is mirrored into the lower tail, where its mass does not cancel."""
    cdef int i
    cdef double low, high, near, far, ratio, bell, near_tail, far_tail, mass, d_near, d_far
    for i in range(run.n):
        low, high = run.low[i] - run.eta[i], run.high[i] - run.eta[i]
        near = -low if low + high > 0 else high
        far = -high if low + high > 0 else low
        ratio = vexp(0.5 * (near - far) * (near + far))
        bell = NORMAL_PEAK * vexp(-0.5 * near * near)
        near_tail, far_tail = mills(fabs(near)), ratio * mills(-far)
        mass = NORMAL_PEAK * (near_tail - far_tail) if near < 0 else 1.0 - bell * (near_tail + far_tail)
        d_near = (NORMAL_PEAK if near < 0 else bell) / mass
        d_far = d_near * ratio
        run.point.value[i] = vlog(mass) - (0.5 * near * near if near < 0 else 0.0)
        run.point.d_parameter[0][i] = -d_near if low + high > 0 else -d_far
        run.point.d_parameter[1][i] = d_far if low + high > 0 else d_near
        run.point.d_mean[i] = -run.point.d_parameter[0][i] - run.point.d_parameter[1][i]


cdef inline void linked_density(Run* run, int link) noexcept nogil:
    if run.density == BERNOULLI and link != CLOGLOG:
        bernoulli(run, link)
    elif run.density == BETA_BINOMIAL:
        beta_binomial(run, link)
    elif run.density == BETA:
        beta(run, link)
    else:
        binomial(run, link)


cdef inline bint has_classes(int density) noexcept nogil:
    return density == ORDINAL or density == COVER_CLASS


cdef inline int parameter_count(int density) noexcept nogil:
    if density == POISSON or density == BERNOULLI or density == BINOMIAL:
        return 0
    return 2 if density == TWEEDIE or has_classes(density) else 1


cdef void log_density(Run* run) noexcept nogil:
    """Fill run.point at run.eta. Each link is spelt out so that its loop is compiled on its own."""
    if run.density == POISSON:
        poisson(run)
    elif run.density == GAUSSIAN:
        gaussian(run)
    elif run.density == GAMMA:
        gamma(run)
    elif run.density == TWEEDIE:
        tweedie(run)
    elif run.density == NEGATIVE_BINOMIAL:
        negative_binomial(run)
    elif run.density == NEGATIVE_BINOMIAL_1:
        negative_binomial_1(run)
    elif run.ends_only and run.link == LOGIT:
        end_class(run, LOGIT)
    elif run.ends_only:
        end_class(run, PROBIT)
    elif has_classes(run.density) and run.link == LOGIT:
        ordinal_logit(run)
    elif has_classes(run.density):
        ordinal_probit(run)
    elif run.link == LOGIT:
        linked_density(run, LOGIT)
    elif run.link == PROBIT:
        linked_density(run, PROBIT)
    else:
        linked_density(run, CLOGLOG)


cdef void inflate(Run* run) noexcept nogil:
    """Mix run.point with point masses at zero and at the number of trials."""
    cdef int i, k
    cdef double zero_odds = run.parameter[2], full_odds = run.parameter[3]
    cdef double all_odds = 1.0 + zero_odds + full_odds, log_all = vlog1p(zero_odds + full_odds)
    cdef double odds, plain, inverse, mixed
    cdef double weight[RUN]
    for i in range(run.n):
        odds = (zero_odds if run.y[i] == 0 else 0.0) + (full_odds if run.y[i] == run.trials[i] else 0.0)
        plain = vexp(run.point.value[i])
        inverse = 1.0 / (odds + plain)
        mixed = vlog(odds + plain)
        weight[i] = plain * inverse if odds > 0 else 1.0
        run.point.value[i] = (mixed if odds > 0 else run.point.value[i]) - log_all
        run.point.d_mean[i] *= weight[i]
        run.point.d_variance[i] *= weight[i]
        run.point.d_parameter[2][i] = (inverse if run.y[i] == 0 else 0.0) - 1.0 / all_odds
        run.point.d_parameter[3][i] = (inverse if run.y[i] == run.trials[i] else 0.0) - 1.0 / all_odds
    for k in range(parameter_count(run.density)):
        for i in range(run.n):
            run.point.d_parameter[k][i] *= weight[i]
