# A site's row holds the mean of its residuals u; their packed Cholesky factor, as the log of the diagonal and each
# column's other entries relative to that diagonal; and then, if there are any, the slots' other means.

cdef double LEAST_SCORE_VARIANCE = 1e-10


cdef inline void load_root(const double* packed, Index d, double* root) noexcept nogil:
    cdef Index a, b
    cdef double diagonal
    for b in range(d):
        diagonal = root[at(b, b)] = exp(packed[at(b, b)])
        for a in range(b + 1, d):
            root[at(a, b)] = packed[at(a, b)] * diagonal


cdef inline double row_product(const double* root, Index a, Index b, Index terms) noexcept nogil:
    cdef double total = 0
    cdef Index k
    for k in range(terms):
        total += root[at(a, k)] * root[at(b, k)]
    return total


def root_covariances(const double[:, ::1] packed, Index d):
    """The covariances whose Cholesky parameters these rows hold."""
    result = np.empty((packed.shape[0], d, d))
    cdef double[:, :, ::1] out = result
    cdef double[::1] root = np.empty(triangle(d))
    cdef Index i, a, b
    with nogil:
        for i in range(packed.shape[0]):
            load_root(&packed[i, 0], d, &root[0])
            for a in range(d):
                for b in range(a + 1):
                    out[i, a, b] = out[i, b, a] = row_product(&root[0], a, b, b + 1)
    return result


cdef class SiteMap(RowMap):
    """Slots gain scales * u, and the row's own part is minus u's divergence from the standard normal.

    A quadratic predictor is not Gaussian, so each site becomes a layer for each of the standard normal `nodes`, which
    move the leading slots. The prior is on the mean square of the latent predictor, so that rescaling the scores cannot
    evade it. `work` holds the slots' means, their covariance, u's root, the nodes' root, and slopes in the means.
    """

    cdef Index local, first_slot, slots, axes, random_axes
    cdef bint quadratic
    cdef const double[:, ::1] nodes

    def __init__(self, shape, side, covariates, covariate_products, nodes, bint penalised):
        self.local, self.first_slot, self.slots, self.axes = shape.local_axes, shape.first_slot, shape.slots, shape.axes
        self.quadratic, self.nodes, self.layers, self.random_axes = shape.quadratic, nodes, len(nodes), nodes.shape[1]
        self.rows, self.width, self.scale_count = side.rows, side.width, self.local
        self.covariance_size = triangle(side.random_slots)
        self.constants = covariates, covariate_products
        self.skipped[MEAN], self.skipped[VARIANCE] = covariates.shape[1], covariate_products.shape[1]
        self.widths[MEAN] = self.slots + self.axes * self.quadratic
        self.widths[VARIANCE] = side.random_slots > self.axes if self.quadratic else self.covariance_size
        self.widths[PRIOR] = (triangle(self.axes) + self.axes * self.quadratic) * penalised
        self.work_size = 2 * self.slots + self.covariance_size + triangle(self.local) + triangle(self.random_axes)

    cdef double forward(self, Row* row, Features* out) noexcept nogil:
        cdef double* mean = row.work
        cdef double* covariance = mean + self.slots
        cdef double divergence = self.moments(row, mean, covariance)
        cdef Index a
        if self.quadratic:
            self.add_layers(row, out)
        else:
            for a in range(self.slots):
                out.start[MEAN][a] = mean[a]
            for a in range(self.covariance_size):
                out.start[VARIANCE][a] = covariance[a]
        if self.widths[PRIOR]:
            self.add_second_moments(mean, covariance, out.start[PRIOR])
        return -divergence

    cdef double moments(self, Row* row, double* mean, double* covariance) noexcept nogil:
        cdef Index a, b, d = self.local
        cdef double* root = covariance + self.covariance_size
        cdef double divergence = 0, entry = 0
        for a in range(self.slots):
            mean[a] = row.values[self.first_slot + a] if self.width > self.first_slot else 0.0
        for a in range(self.covariance_size):
            covariance[a] = 0.0 if row.shared == NULL else row.shared[a]
        for a in range(d):
            mean[a] += scale(row, a) * row.values[a]
            divergence += 0.5 * row.values[a] * row.values[a]
        if row.joint:
            return divergence
        load_root(row.values + d, d, root)
        for a in range(d):
            for b in range(a + 1):
                entry = row_product(root, a, b, b + 1)
                covariance[at(a, b)] += entry * scale(row, a) * scale(row, b)
            divergence += 0.5 * (entry - 1.0) - row.values[d + at(a, a)]
        return divergence

    cdef inline double* node_root(self, Row* row) noexcept nogil:
        return row.work + self.slots + self.covariance_size + triangle(self.local)

    cdef inline double at_node(self, Row* row, Index node, Index a) noexcept nogil:
        cdef double value = row.work[a]
        cdef Index k
        for k in range(a + 1 if a < self.random_axes else 0):
            value += self.node_root(row)[at(a, k)] * self.nodes[node, k]
        return value

    cdef void add_layers(self, Row* row, Features* out) noexcept nogil:
        """The slots at each node, followed by the squares of the axes; only a row effect keeps a variance."""
        cdef const double* covariance = row.work + self.slots
        cdef double* root = self.node_root(row)
        cdef double* layer
        cdef double entry
        cdef Index a, b, node
        for a in range(self.random_axes):
            for b in range(a + 1):
                entry = covariance[at(a, b)] - row_product(root, a, b, b)
                root[at(a, b)] = sqrt(fabs(entry) + LEAST_SCORE_VARIANCE) if a == b else entry / root[at(b, b)]
        for node in range(self.layers):
            layer = out.start[MEAN] + node * out.stride[MEAN]
            for a in range(self.slots):
                layer[a] = self.at_node(row, node, a)
            for a in range(self.axes):
                layer[self.slots + a] = layer[a] * layer[a]
            if self.widths[VARIANCE]:
                out.start[VARIANCE][node * out.stride[VARIANCE]] = covariance[self.covariance_size - 1]

    cdef void add_second_moments(self, const double* mean, const double* covariance, double* prior) noexcept nogil:
        cdef Index a, size = triangle(self.axes)
        add_outer(mean, self.axes, 1.0, prior)
        for a in range(min(size, self.covariance_size)):
            prior[a] += covariance[a]
        for a in range(self.axes if self.quadratic else 0):
            prior[size + a] = prior[at(a, a)] * prior[at(a, a)]
        for a in range(self.widths[PRIOR]):
            prior[a] /= self.rows

    cdef void backward(
        self, Row* row, Features* slopes, double* d_row, double* d_covariance, double* d_scales
    ) noexcept nogil:
        cdef double* d_mean = row.work + self.work_size - self.slots
        cdef Index a
        if self.quadratic:
            self.pull_layers(row, slopes, d_mean, d_covariance)
        else:
            for a in range(self.slots):
                d_mean[a] = slopes.start[MEAN][a]
            for a in range(self.covariance_size):
                d_covariance[a] = slopes.start[VARIANCE][a]
        if self.widths[PRIOR]:
            self.pull_second_moments(row.work, slopes.start[PRIOR], d_mean, d_covariance)
        self.pull_moments(row, d_mean, d_covariance, d_row, d_scales)

    cdef void pull_layers(self, Row* row, Features* slopes, double* d_mean, double* d_covariance) noexcept nogil:
        cdef const double* root = self.node_root(row)
        cdef const double* layer
        cdef double slope
        cdef Index a, b, k, node
        clear(d_mean, self.slots)
        for node in range(self.layers):
            layer = slopes.start[MEAN] + node * slopes.stride[MEAN]
            for a in range(self.slots):
                slope = layer[a] + (2.0 * self.at_node(row, node, a) * layer[self.slots + a] if a < self.axes else 0.0)
                d_mean[a] += slope
                for k in range(a + 1 if a < self.random_axes else 0):
                    d_covariance[at(a, k)] += slope * self.nodes[node, k]
            if self.widths[VARIANCE]:
                d_covariance[self.covariance_size - 1] += slopes.start[VARIANCE][node]
        # So far these are slopes in the root; its recursion, run backwards, makes them slopes in the covariance.
        for a in range(self.random_axes - 1, -1, -1):
            for b in range(a, -1, -1):
                slope = d_covariance[at(a, b)] / (root[at(b, b)] * (2.0 if a == b else 1.0))
                if a != b:
                    d_covariance[at(b, b)] -= slope * root[at(a, b)]
                d_covariance[at(a, b)] = slope
                for k in range(b):
                    d_covariance[at(a, k)] -= slope * root[at(b, k)]
                    d_covariance[at(b, k)] -= slope * root[at(a, k)]

    cdef void pull_second_moments(
        self, const double* mean, const double* slopes, double* d_mean, double* d_covariance
    ) noexcept nogil:
        cdef const double* covariance = mean + self.slots
        cdef Index a, size = triangle(self.axes)
        cdef double share = 1.0 / self.rows, slope
        add_outer_slope(mean, self.axes, share, share, slopes, d_mean)
        for a in range(min(size, self.covariance_size)):
            d_covariance[a] += share * slopes[a]
        for a in range(self.axes if self.quadratic else 0):
            slope = mean[a] * mean[a] + (covariance[at(a, a)] if at(a, a) < self.covariance_size else 0.0)
            slope *= 2.0 * share * slopes[size + a]
            d_mean[a] += 2.0 * slope * mean[a]
            if at(a, a) < self.covariance_size:
                d_covariance[at(a, a)] += slope

    cdef void pull_moments(
        self, Row* row, const double* d_mean, const double* d_covariance, double* d_row, double* d_scales
    ) noexcept nogil:
        cdef const double* root = row.work + self.slots + self.covariance_size
        cdef Index a, b, k, d = self.local
        cdef double slope, d_log_diagonal
        for a in range(self.width - self.first_slot):
            d_row[self.first_slot + a] = d_mean[a]
        for a in range(d):
            d_row[a] = scale(row, a) * d_mean[a] - row.values[a]
            d_scales[a] += d_mean[a] * row.values[a]
        for k in range(0 if row.joint else d):
            d_log_diagonal = 1.0
            for a in range(k, d):
                slope = d_covariance[at(a, a)] * scale(row, a) * root[at(a, k)]
                for b in range(k, d):
                    slope += d_covariance[at(max(a, b), min(a, b))] * scale(row, b) * root[at(b, k)]
                d_scales[a] += slope * root[at(a, k)]
                slope = slope * scale(row, a) - root[at(a, k)]
                d_row[d + at(a, k)] = slope * root[at(k, k)]
                d_log_diagonal += slope * root[at(a, k)]
            d_row[d + at(k, k)] = d_log_diagonal


cdef inline double scale(Row* row, Index axis) noexcept nogil:
    return 1.0 if row.scales == NULL else row.scales[axis]
