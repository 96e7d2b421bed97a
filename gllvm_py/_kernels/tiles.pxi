# A tile is some species by some sites. Its means and variances are products of the two sides' features.

cdef double STEP = 1e-5
CURVATURE_STEP = STEP


cdef struct Tile:
    Index first_species, species, first_site, sites
    const int* node_counts


cdef struct Sums:
    # What a sweep adds to: by cell, by cell, by species and parameter, and by cell unless NULL.
    double* d_mean
    double* d_variance
    double* d_parameters
    double* values


cdef struct Factors:
    # A side's features for the mean or for the variance, from the tile's first row on.
    const double* site
    const double* species
    Index width


cdef class CellTable:
    """A table of species by sites.

    `y` is contiguous along sites, and `trials` is so or constant. `rules[k]` holds the k-point Gauss-Hermite nodes and
    weights. `weights` are by site. A mean that passes its species' `ceilings`, offset apart, pays half its square.
    """

    cdef const double[:, :] y, trials, offset
    cdef const int[:, :, ::1] pieces
    cdef const double[:, :, ::1] rules
    cdef const double[::1] weights, ceilings
    cdef bint has_offset, weighted, has_ceilings
    cdef Index parameter_count

    def __init__(self, y, trials, pieces, rules, parameter_count, offset=None, weights=None, ceilings=None):
        self.y, self.trials, self.pieces, self.rules, self.parameter_count = y, trials, pieces, rules, parameter_count
        self.offset, self.weights, self.ceilings = offset, weights, ceilings
        self.has_offset, self.weighted = offset is not None, weights is not None
        self.has_ceilings = ceilings is not None

    cdef double add_species(
        self, Run* run, Tile* tile, Index row, const double* mean, const double* variance,
        const double* parameters, Sums out
    ) noexcept nogil:
        """The expected log-density of one row of the tile. The pointers are to that row."""
        cdef Index j = tile.first_species + row, start, site, block
        cdef int chosen[RUN]
        cdef int part, length, count, i
        cdef bint whole
        cdef const Piece* piece
        cdef Terms* terms
        cdef Nodes nodes
        cdef double value = 0
        nodes.count = tile.node_counts[j]
        nodes.points, nodes.weights = &self.rules[nodes.count, 0, 0], &self.rules[nodes.count, 1, 0]
        for block in range((tile.sites + RUN - 1) // RUN):
            start = block * RUN
            site, length = tile.first_site + start, min(RUN, tile.sites - start)
            for part in range(self.pieces.shape[1]):
                piece = <const Piece*>&self.pieces[j, part, 0]
                if piece.cells == NO_CELLS:
                    break
                if piece.cells == ALL_CELLS and total(&self.y[j, site], length) >= -1e308:
                    count = length
                else:
                    count = select(piece.cells, &self.y[j, site], length, chosen)
                if count == 0:
                    continue
                whole = count == length
                run.n = (count + 3) // 4 * 4
                gather(run.y, &self.y[j, site], chosen, count, whole)
                if self.trials.strides[1] == sizeof(double):
                    gather(run.trials, &self.trials[j, site], chosen, count, whole)
                else:
                    for i in range(run.n):
                        run.trials[i] = self.trials[j, site]
                gather(run.mean, mean + start, chosen, count, whole)
                gather(run.variance, variance + start, chosen, count, whole)
                prepare(run, piece, parameters)
                terms = expectation(run, piece.rule, nodes)
                if self.weighted:
                    gather(run.eta, &self.weights[site], chosen, count, whole)
                    weigh(run, terms, run.eta)
                value += total(terms.value, count)
                scatter(out.d_mean + start, terms.d_mean, chosen, count, whole)
                scatter(out.d_variance + start, terms.d_variance, chosen, count, whole)
                add_parameter_slopes(run, piece, terms, count, out.d_parameters)
                if out.values != NULL:
                    scatter(out.values + start, terms.value, chosen, count, whole)
        return value

    cdef double pay_ceiling(self, Tile* tile, Index row, const double* mean, double* d_mean) noexcept nogil:
        cdef Index j = tile.first_species + row, i
        cdef double excess, pull, paid = 0
        for i in range(tile.sites if self.has_ceilings else 0):
            excess = mean[i] - self.ceilings[j] - (self.offset[j, tile.first_site + i] if self.has_offset else 0.0)
            if excess > 0:
                pull = excess * (self.weights[tile.first_site + i] if self.weighted else 1.0)
                paid += 0.5 * pull * excess
                d_mean[i] -= pull
        return paid

    cdef Tile tile(self, slice species, slice sites, ndarray node_counts) except *:
        cdef Tile tile
        tile.first_species, tile.first_site = species.start, sites.start
        tile.species, tile.sites = <Index>species.stop - tile.first_species, <Index>sites.stop - tile.first_site
        if cnp.PyArray_TYPE(node_counts) != cnp.NPY_INT or cnp.PyArray_SIZE(node_counts) != self.y.shape[0]:
            raise ValueError("The kernel needs a count of nodes for each species.")
        tile.node_counts = <int*>cnp.PyArray_DATA(node_counts)
        return tile

    cdef Factors factors(self, Tile* tile, ndarray site, ndarray species) except *:
        cdef Factors found
        found.width = width_of(site)
        found.site = doubles(site, self.y.shape[1] * found.width) + tile.first_site * found.width
        found.species = doubles(species, self.y.shape[0] * found.width) + tile.first_species * found.width
        return found

    cdef const double* parameters(self, Tile* tile, ndarray values) except NULL:
        return doubles(values, self.y.shape[0] * self.parameter_count) + tile.first_species * self.parameter_count

    cdef void moments(self, Tile* tile, Factors* factors, double* out) noexcept nogil:
        """The means, followed by the variances."""
        cdef Index k, j, i
        for k in range(2):
            product(matrix(factors[k].species, factors[k].width, False),
                    matrix(factors[k].site, factors[k].width, True),
                    out + k * tile.species * tile.sites, tile.species, factors[k].width, tile.sites)
        for j in range(tile.species if self.has_offset else 0):
            for i in range(tile.sites):
                out[j * tile.sites + i] += self.offset[tile.first_species + j, tile.first_site + i]

    def each(self, ndarray mean, ndarray variance, ndarray parameters, ndarray node_counts):
        """For the whole table: each cell's value, its slopes in mean and variance, and those in the parameters."""
        cdef Tile tile = self.tile(slice(0, self.y.shape[0]), slice(0, self.y.shape[1]), node_counts)
        cdef Index n = tile.sites, size = tile.species * n, count = self.parameter_count, j
        cdef const double* means = doubles(mean, size)
        cdef const double* variances = doubles(variance, size)
        cdef const double* values = self.parameters(&tile, parameters)
        by_cell, by_parameter = zeros(3, tile.species, n), zeros(tile.species, count)
        cdef double* out = start_of(by_cell)
        cdef double* d_parameters = start_of(by_parameter)
        cdef Run* run = new_run(0)
        with nogil:
            for j in range(tile.species):
                self.add_species(run, &tile, j, means + j * n, variances + j * n, values + j * count,
                                 sums(out + size + j * n, out + 2 * size + j * n, d_parameters + j * count,
                                      out + j * n))
        free(run)
        return by_cell[0], by_cell[1], by_cell[2], by_parameter

    def slopes(self, slice rows, slice columns, site, species, ndarray node_counts, constants):
        """The tile's value, what the ceilings took from it, and slopes in its sites' and then its species' features.

        Those of the sites leave out so many leading `constants` of the mean and of the variance.
        """
        cdef Tile tile = self.tile(rows, columns, node_counts)
        cdef Factors factors[2]
        cdef double* by_site[2]
        cdef double* by_species[3]
        cdef Index skipped[2]
        cdef Index n = tile.sites, size = tile.species * n, count = self.parameter_count, j, k
        cdef const double* parameters = self.parameters(&tile, species[3])
        found = [None] * 5
        for k in range(2):
            factors[k], skipped[k] = self.factors(&tile, site[k], species[k]), constants[k]
            found[k], found[2 + k] = zeros(n, factors[k].width - skipped[k]), zeros(tile.species, factors[k].width)
            by_site[k], by_species[k] = start_of(found[k]), start_of(found[2 + k])
        found[4] = zeros(tile.species, count)
        by_species[2] = start_of(found[4])
        cdef Run* run = new_run(2 * size + 2 * n)
        cdef double* cells = <double*>(run + 1)
        cdef double* row = cells + 2 * size
        cdef double value = 0, paid = 0
        with nogil:
            self.moments(&tile, factors, cells)
            for j in range(tile.species):
                # Slopes take the place of the moments, a row at a time, which halves the memory that is touched.
                for k in range(2):
                    memcpy(row + k * n, cells + k * size + j * n, n * sizeof(double))
                    memset(cells + k * size + j * n, 0, n * sizeof(double))
                value += self.add_species(run, &tile, j, row, row + n, parameters + j * count,
                                          sums(cells + j * n, cells + size + j * n, by_species[2] + j * count, NULL))
                paid += self.pay_ceiling(&tile, j, row, cells + j * n)
            for k in range(2):
                product(matrix(cells + k * size, n, True),
                        matrix(factors[k].species + skipped[k], factors[k].width, False),
                        by_site[k], n, tile.species, factors[k].width - skipped[k])
                product(matrix(cells + k * size, n, False), matrix(factors[k].site, factors[k].width, False),
                        by_species[k], tile.species, n, factors[k].width)
        free(run)
        return value - paid, paid, found

    def curvature(self, slice rows, slice columns, site, species, ndarray node_counts, const double[::1] unit,
                  const double[:, ::1] steps, const Index[:, ::1] pairs, Index pair_count):
        """First and second derivatives of the tile's cells, the second by differences of the first.

        A cell's variables are its mean, its variance and its parameters. `pairs` says where the derivative in two of
        them goes, or is -1 to leave it out. `steps` are for the parameters, and zero where one is held.
        Returns the slopes in mean and variance, those second derivatives, and the sums over sites of those among the
        parameters.
        """
        cdef Tile tile = self.tile(rows, columns, node_counts)
        cdef Factors factors[2]
        cdef Index n = tile.sites, size = tile.species * n, count = self.parameter_count, j, i, k, moving
        cdef const double* parameters = self.parameters(&tile, species[3])
        for k in range(2):
            factors[k] = self.factors(&tile, site[k], species[k])
        found = zeros(2, tile.species, n), zeros(pair_count, tile.species, n), zeros(tile.species, count, count)
        cdef double* first = start_of(found[0])
        cdef double* second = start_of(found[1])
        cdef double* among = start_of(found[2])
        cdef Run* run = new_run(2 * size + 5 * n + 3 * count)
        cdef double* cells = <double*>(run + 1)
        cdef double* moved = cells + 2 * size  # means, variances and parameters
        cdef double* inverse_step = moved + 2 * n + count
        cdef double* after = inverse_step + n  # the slopes in those
        cdef double* d_parameters = after + 2 * n + count
        cdef double* target
        cdef double step, scale
        with nogil:
            self.moments(&tile, factors, cells)
            for j in range(tile.species):
                scale = unit[tile.first_species + j]
                memset(d_parameters, 0, count * sizeof(double))
                self.add_species(run, &tile, j, cells + j * n, cells + size + j * n, parameters + j * count,
                                 sums(first + j * n, first + size + j * n, d_parameters, NULL))
                self.pay_ceiling(&tile, j, cells + j * n, first + j * n)
                for moving in range(2 + count):
                    step = STEP * scale if moving < 2 else steps[tile.first_species + j, moving - 2]
                    if step == 0 or pairs[moving == 1, moving] < 0:
                        continue
                    memcpy(moved, cells + j * n, n * sizeof(double))
                    memcpy(moved + n, cells + size + j * n, n * sizeof(double))
                    memcpy(moved + 2 * n, parameters + j * count, count * sizeof(double))
                    if moving == 1:
                        for i in range(n):
                            inverse_step[i] = 1.0 / (STEP * (moved[n + i] + 0.01 * scale * scale))
                            moved[n + i] += STEP * (moved[n + i] + 0.01 * scale * scale)
                    else:
                        for i in range(n):
                            inverse_step[i] = 1.0 / step
                            moved[i] += step if moving == 0 else 0.0
                    if moving > 1:
                        moved[2 * n + moving - 2] += step
                    memset(after, 0, (2 * n + count) * sizeof(double))
                    self.add_species(run, &tile, j, moved, moved + n, moved + 2 * n,
                                     sums(after, after + n, after + 2 * n, NULL))
                    self.pay_ceiling(&tile, j, moved, after)
                    for k in range(moving == 1, 2):
                        if pairs[k, moving] >= 0:
                            target = second + pairs[k, moving] * size + j * n
                            for i in range(n):
                                target[i] = (after[k * n + i] - first[k * size + j * n + i]) * inverse_step[i]
                    for k in range(count if moving > 1 else 0):
                        among[(j * count + moving - 2) * count + k] = (after[2 * n + k] - d_parameters[k]) / step
        free(run)
        return found


cdef inline Sums sums(double* d_mean, double* d_variance, double* d_parameters, double* values) noexcept nogil:
    cdef Sums result
    result.d_mean, result.d_variance, result.d_parameters, result.values = d_mean, d_variance, d_parameters, values
    return result


cdef Run* new_run(Index extra) except NULL:
    """A run that the caller frees, with room for so many floats after it."""
    cdef Run* run = <Run*>scratch(sizeof(Run) // sizeof(double) + extra)
    memset(run, 0, sizeof(Run))
    return run
