# A species' row holds its coefficients, its loadings, its curvatures if quadratic, and its family's raw parameters.

FLOOR = 1e-10  # stands in for zero, where a formula divides by the parameter
POWER_REACH = 0.49
cdef double floor = FLOOR, power_reach = POWER_REACH


cdef inline void transform(int mapping, double raw, double limit, double* value, double* slope) noexcept nogil:
    """A parameter on its natural scale, and its slope in the raw value. See families/parameters.py."""
    cdef double grown, sinh, cosh
    if mapping == UNUSED:
        value[0] = slope[0] = 0.0
    elif mapping == IDENTITY:
        value[0], slope[0] = raw, 1.0
    elif mapping == EXPONENTIAL or mapping == STEP_UP:
        value[0] = slope[0] = exp(raw)
    elif mapping == SINE:
        value[0], slope[0] = 1.5 + power_reach * sin(raw), power_reach * cos(raw)
    else:
        grown = expm1(fabs(raw))
        sinh = 0.5 * (grown + grown / (1.0 + grown))
        cosh, sinh = sinh + 1.0 / (1.0 + grown), copysign(sinh, raw)
        if mapping == SQUARED_SINH:
            value[0], slope[0] = sinh * sinh + floor, 2.0 * sinh * cosh
        else:
            value[0] = limit * cosh * cosh if mapping == ABOVE_LIMIT else limit / (cosh * cosh)
            slope[0] = (2.0 if mapping == ABOVE_LIMIT else -2.0) * value[0] * sinh / cosh


cdef inline void transform_row(
    const int* mappings, const double* limits, const double* raw, Index count, double* values, double* slopes
) noexcept nogil:
    cdef Index k
    for k in range(count):
        transform(mappings[k], raw[k], limits[k], values + k, slopes + k)
        if mappings[k] == STEP_UP:
            values[k] += values[k - 1]


def natural_values(const int[:, ::1] mappings, const double[:, ::1] limits, const double[:, ::1] raw):
    """Each entry by its own mapping: the values, and the slope of each in its own raw value."""
    result = np.empty((2, raw.shape[0], raw.shape[1]))
    cdef double[:, :, ::1] out = result
    cdef Index j
    for j in range(raw.shape[0]):
        transform_row(&mappings[j, 0], &limits[j, 0], &raw[j, 0], raw.shape[1], &out[0, j, 0], &out[1, j, 0])
    return result[0], result[1]


cdef class SpeciesMap(RowMap):
    """The row's own part is the prior on slopes.

    `work` holds the partners of the slots, the curvatures, their slopes, the parameters' slopes, and slopes in the
    partners.
    """

    cdef Index covariates, axes, slots, site_slots, first_parameter, first_slope, last_slope
    cdef bint quadratic
    cdef const int[:, ::1] mappings
    cdef const double[:, ::1] limits
    cdef const double[::1] loading_precisions, slope_precisions

    def __init__(self, shape, side, Index site_slots, natural, penalty, range slope_columns):
        self.covariates, self.axes, self.slots, self.site_slots = shape.covariates, shape.axes, shape.slots, site_slots
        self.quadratic, self.first_parameter = shape.quadratic, shape.first_family_column
        self.mappings, self.limits = natural.mappings, natural.limits
        self.loading_precisions, self.slope_precisions = penalty.loadings, penalty.slopes
        if penalty.slopes is not None:
            self.first_slope, self.last_slope = slope_columns.start, slope_columns.stop
        self.rows, self.width, self.layers, self.covariance_size = side.rows, side.width, 1, triangle(side.random_slots)
        self.widths[MEAN] = self.covariates + self.slots + self.axes * self.quadratic
        self.widths[VARIANCE] = site_slots > self.axes if self.quadratic else triangle(site_slots)
        self.widths[VARIANCE] += self.covariance_size
        self.widths[PRIOR] = (triangle(self.axes) + self.axes * self.quadratic) * (penalty.loadings is not None)
        self.widths[PARAMETERS] = natural.count
        self.work_size = 2 * self.slots + 2 * self.axes + natural.count

    cdef double forward(self, Row* row, Features* out) noexcept nogil:
        cdef Index j = row.number, end = self.covariates + self.axes, a
        cdef double* partners = row.work
        cdef double* curvatures = partners + self.slots
        cdef double* mean = out.start[MEAN]
        cdef double* prior = out.start[PRIOR]
        cdef double own = 0
        for a in range(self.covariates):
            mean[a] = row.values[a]
        for a in range(self.slots):
            mean[self.covariates + a] = partners[a] = row.values[self.covariates + a] if a < self.axes else 1.0
        for a in range(0 if row.shared == NULL else self.covariance_size):
            out.start[VARIANCE][a] = row.shared[a]
        if self.quadratic:
            for a in range(self.axes):
                transform(SQUARED_SINH, row.values[end + a], 0.0, curvatures + a, curvatures + self.axes + a)
                mean[self.covariates + self.slots + a] = -curvatures[a]
            if self.site_slots > self.axes:
                out.start[VARIANCE][self.covariance_size] = 1.0
        else:
            add_outer(partners, self.site_slots, 2.0, out.start[VARIANCE] + self.covariance_size)
        transform_row(&self.mappings[j, 0], &self.limits[j, 0], row.values + self.first_parameter,
                      self.widths[PARAMETERS], out.start[PARAMETERS], curvatures + 2 * self.axes)
        if self.widths[PRIOR]:
            add_outer(partners, self.axes, 2.0, prior)
            for a in range(self.axes if self.quadratic else 0):
                prior[triangle(self.axes) + a] = curvatures[a] * curvatures[a]
            for a in range(self.widths[PRIOR]):
                prior[a] *= -0.5 * self.loading_precisions[j]
        for a in range(self.first_slope, self.last_slope):
            own -= 0.5 * self.slope_precisions[j] * row.values[a] * row.values[a]
        return own

    cdef void backward(
        self, Row* row, Features* slopes, double* d_row, double* d_covariance, double* d_scales
    ) noexcept nogil:
        cdef Index j = row.number, end = self.covariates + self.axes, a
        cdef const double* curvatures = row.work + self.slots
        cdef const double* d_mean = slopes.start[MEAN]
        cdef double* d_partners = row.work + self.work_size - self.slots
        cdef double weight = -0.5 * self.loading_precisions[j] if self.widths[PRIOR] else 0.0, slope
        clear(d_partners, self.slots)
        for a in range(self.covariance_size):
            d_covariance[a] = slopes.start[VARIANCE][a]
        if self.quadratic:
            for a in range(self.axes):
                slope = -d_mean[self.covariates + self.slots + a]
                if self.widths[PRIOR]:
                    slope += 2.0 * weight * curvatures[a] * slopes.start[PRIOR][triangle(self.axes) + a]
                d_row[end + a] = slope * curvatures[self.axes + a]
        else:
            add_outer_slope(row.work, self.site_slots, 1.0, 2.0, slopes.start[VARIANCE] + self.covariance_size,
                            d_partners)
        if self.widths[PRIOR]:
            add_outer_slope(row.work, self.axes, weight, 2.0 * weight, slopes.start[PRIOR], d_partners)
        for a in range(end):
            d_row[a] = d_mean[a] + (d_partners[a - self.covariates] if a >= self.covariates else 0.0)
        for a in range(self.first_slope, self.last_slope):
            d_row[a] -= self.slope_precisions[j] * row.values[a]
        slope = 0.0  # in the value of a parameter and of all those that step up from it
        for a in range(self.widths[PARAMETERS] - 1, -1, -1):
            slope += slopes.start[PARAMETERS][a]
            d_row[self.first_parameter + a] = slope * curvatures[2 * self.axes + a]
            slope = slope if self.mappings[j, a] == STEP_UP else 0.0
