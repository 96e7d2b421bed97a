"""Branch-free elementary and special functions.

A loop over these vectorises on any compiler and needs no vector maths library. NaNs pass through.
"""

from libc.math cimport fabs
from libc.stdint cimport uint64_t


cdef union Bits:
    double real
    uint64_t raw


cdef struct Pair:
    double value
    double slope


cdef inline Pair pair(double value, double slope) noexcept nogil:
    cdef Pair result
    result.value = value
    result.slope = slope
    return result


cdef inline double vexp(double x) noexcept nogil:
    """exp(x), with x held to [-700, 700] so that results stay finite and normal."""
    cdef Bits scale
    x = 700.0 if x > 700.0 else x
    x = -700.0 if x < -700.0 else x
    # Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits.
    scale.real = x * 1.4426950408889634 + 6755399441055744.0
    cdef double k = scale.real - 6755399441055744.0
    cdef double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    scale.raw = (scale.raw + 1023) << 52
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600)
    return (1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))) * scale.real


cdef inline double vlog(double x) noexcept nogil:
    """log(x) for positive normal x; NaN for negative or infinite x."""
    cdef Bits fraction, exponent
    fraction.real = x
    # The offset puts the fraction in [sqrt(1/2), sqrt(2)).
    fraction.raw += 0x00095F619980C433ULL
    exponent.raw = (fraction.raw >> 52) | 0x4330000000000000ULL
    fraction.raw = (fraction.raw & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E667F3BCDULL
    cdef double s = (fraction.real - 1.0) / (fraction.real + 1.0), z = s * s, z2 = z * z, z4 = z2 * z2
    cdef double low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9))
    cdef double high = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17)) + z4 * (2.0 / 19)
    cdef double zero_or_nan = (fabs(x) - x) * 1e308 * 1e308 * 0.0
    return (exponent.real - 4503599627371519.0) * 0.6931471805599453 + s * (2.0 + z * (low + z4 * high)) + zero_or_nan


cdef inline double vlog1p(double x) noexcept nogil:
    cdef double rounded = 1.0 + x
    return vlog(rounded) + (x - (rounded - 1.0)) * (1.0 / rounded)


cdef inline double mills(double x) noexcept nogil:
    """Normal upper tail over density at x >= 0: a Chebyshev interpolant, with relative error under 3e-14."""
    cdef double inverse = 1.0 / (x + 4.0), t = (x - 4.0) * inverse, t2 = t * t, t4 = t2 * t2
    cdef double a = (1.893219063308448 - 1.5237709108199777 * t) + t2 * (0.9704095548750451 - 0.4675409629994517 * t)
    cdef double b = (0.1513917620649914 - 0.018900450823788616 * t) + t2 * (
        -0.008722292071423252 + 0.004087855189767708 * t)
    cdef double c = (0.0003342234209497974 - 0.0005792661159318869 * t) + t2 * (
        -4.7019217618071685e-06 + 8.808397524262547e-05 * t)
    cdef double d = (1.6035263342928375e-06 - 1.4817157170909926e-05 * t) + t2 * (
        -1.2886732292827218e-06 + 2.533302176743745e-06 * t)
    cdef double e = (4.0688901208341107e-07 - 3.721041139215228e-07 * t) + t2 * (
        -5.6787393987178804e-08 + 3.292225301265717e-08 * t)
    return (a + t4 * (b + t4 * (c + t4 * (d + t4 * e)))) * inverse


cdef inline Pair stirling_rest(double x) noexcept nogil:
    """What lgamma(x) has beyond (x - 1/2) log x - x + log(2 pi) / 2, for x >= 8."""
    cdef double r = 1.0 / x, z = r * r
    return pair(
        r * (1.0 / 12 + z * (-1.0 / 360 + z * (1.0 / 1260 + z * (-1.0 / 1680 + z * (
            1.0 / 1188 - z * (691.0 / 360360)))))),
        z * (-1.0 / 12 + z * (1.0 / 120 + z * (-1.0 / 252 + z * (1.0 / 240 + z * (-1.0 / 132 + z * (691.0 / 32760)))))),
    )


cdef inline Pair eight_factors(double x) noexcept nogil:
    """x (x + 1) ... (x + 7), and the slope of its logarithm."""
    cdef double u = x * (x + 7.0), left = u * (u + 6.0), right = (u + 10.0) * (u + 12.0), product = left * right
    return pair(product, (2.0 * x + 7.0) * ((2.0 * u + 6.0) * right + (2.0 * u + 22.0) * left) / product)


cdef inline Pair log_gamma(double x) noexcept nogil:
    """lgamma(x) and digamma(x), for x > 0."""
    cdef double shifted = x + 8.0, logarithm = vlog(shifted)
    cdef Pair rest = stirling_rest(shifted), factors = eight_factors(x)
    return pair(
        (shifted - 0.5) * logarithm - shifted + 0.9189385332046727 + rest.value - vlog(factors.value),
        logarithm - 0.5 * (1.0 / shifted) + rest.slope - factors.slope,
    )


cdef inline Pair log_rising(double y, double s) noexcept nogil:
    """lgamma(y + s) - lgamma(s) - y log s, and its slope in log s.

    Every term is of the size of y, so nothing cancels as s grows towards the Poisson or binomial limit.
    """
    cdef double low = s + 8.0, high = low + y, log_ratio = vlog1p(y / low)
    cdef Pair rest_low = stirling_rest(low), rest_high = stirling_rest(high)
    cdef Pair below = eight_factors(s), above = eight_factors(s + y)
    return pair(
        (high - 0.5) * log_ratio - y + y * vlog(low / s) + (rest_high.value - rest_low.value)
        - vlog(above.value / below.value),
        s * (log_ratio + 0.5 * (1.0 / low - 1.0 / high) + (rest_high.slope - rest_low.slope)
             + (below.slope - above.slope)) - y,
    )


cdef inline double total(const double* values, Py_ssize_t n) noexcept nogil:
    """A sum in four lanes, which is the same on every processor."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t i
    for i in range(n // 4):
        a += values[4 * i]
        b += values[4 * i + 1]
        c += values[4 * i + 2]
        d += values[4 * i + 3]
    for i in range(n - n % 4, n):
        a += values[i]
    return (a + b) + (c + d)
