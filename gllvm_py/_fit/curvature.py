"""Second derivatives of the objective, in the blocks that its structure gives. Signs are those of an information."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from gllvm_py._fit.field import Loaded
from gllvm_py._fit.layout import Side
from gllvm_py._fit.likelihood import SITES, SPECIES, STEP, CellCurvature, Tile
from gllvm_py._fit.objective import Objective, Point
from gllvm_py._kernels import best_build
from gllvm_py._kernels.steps import solve_blocks
from gllvm_py._linalg.arrow import ArrowSystem, Matrix
from gllvm_py._linalg.slicing import spans
from gllvm_py._runtime import ordered_map

DENSE_DESIGN_UP_TO = 200_000
HYPER_STEP = 1e-5
ROWS_AT_ONCE = 4096
contractions = best_build("contractions")


@dataclass
class SideCurvature:
    """One side's blocks, over its local and then its shared columns.

    Active features are those of the cells that depend on the table. Each has its place among the side's mean, variance
    and parameter features, its `channels` among a cell's variables, and a column of `partners`, which multiply it and
    have the other side's rows. The Jacobians are rows by features by columns.
    """

    side: Side
    layers: int
    active: np.ndarray
    channels: np.ndarray
    partners: np.ndarray
    jacobian: np.ndarray
    prior_jacobian: np.ndarray
    blocks: np.ndarray
    design: Matrix
    prior: Matrix

    def system(self, damping: np.ndarray) -> ArrowSystem:
        """`damping` is added to the diagonal, and is indexed like x."""
        side, blocks = self.side, self.blocks.copy()
        local = np.arange(len(side.local_columns))
        blocks[:, local, local] += damping[side.local_index]
        diagonal = np.diag if isinstance(self.prior, np.ndarray) else sparse.diags_array
        return ArrowSystem(blocks, len(local), self.design, self.prior + diagonal(damping[side.shared_index]))

    def diagonal(self) -> np.ndarray:
        """In the order of `side.index`; for shared parameters, without what joins their columns."""
        diagonal, local = self.blocks.diagonal(axis1=1, axis2=2), len(self.side.local_columns)
        shared = diagonal[:, local:].ravel() @ (self.design * self.design) + self.prior.diagonal()
        return np.concatenate([diagonal[:, :local].ravel(), shared])


class Curvature:
    """Each side's blocks and the hyperparameters' columns (`border`); what joins the sides is made on request.

    The fields' covariances are held fixed, except in the border, where they take `sweeps` steps towards their best.
    """

    def __init__(self, objective: Objective, point: Point, sweeps: int = 1) -> None:
        self.objective, self.problem, self.point = objective, objective.problem, point
        self.features = point.details.features
        self.sides = [self._side(k, [each for side, each in point.loaded if side == k]) for k in range(2)]
        natural, species = self.features[1].parameters, self.sides[1]
        self.moving = species.channels[species.channels >= 2] - 2  # the parameters that depend on x
        slopes = np.abs(species.jacobian[:, len(species.channels) - len(self.moving) :]).max(axis=2, initial=0.0)
        self.steps = np.zeros(natural.shape)
        self.steps[:, self.moving] = (STEP * slopes + 1e-7 * np.abs(natural[:, self.moving])) * (slopes > 0)
        self._only_tile: CellCurvature | None = None
        self._add_cells()
        self.border = self._border(sweeps)

    def _side(self, k: int, loaded: list[Loaded]) -> SideCurvature:
        side, mapping, cells = self.problem.sides[k], self.objective.maps[k], self.point.details
        (constant, mean), (constant_variance, variance), (_, prior), (_, parameters) = mapping.shape
        columns, free = side.columns, self.problem.free_entries[k]
        jacobian = np.zeros((side.rows * mapping.layers, mean + variance + parameters, len(columns)))
        prior_jacobian, blocks = np.zeros((side.rows, prior, len(columns))), np.zeros((side.rows, *2 * [len(columns)]))
        given = cells.tables[k], None if k else cells.scales, cells.shared[k], cells.slopes[k]

        def work(rows: slice) -> np.ndarray:
            return mapping.differentiate(*given, columns, side.unit, free, rows, jacobian, prior_jacobian, blocks)

        batches = ordered_map(work, spans(side.rows, ROWS_AT_ONCE), self.objective.likelihood.threads)
        (active,) = reduce(np.logical_or, batches).nonzero()
        other = self.features[1 - k]
        partners = (
            other.mean[:, constant:],
            other.variance[:, constant_variance:],
            np.ones((len(other.mean), parameters)),
        )
        channels = np.array([0] * mean + [1] * variance + list(range(2, 2 + parameters)), np.intp)
        return SideCurvature(
            side,
            mapping.layers,
            active,
            channels[active],
            np.concatenate(partners, axis=1).take(active, axis=1),
            jacobian if len(active) == len(channels) else jacobian.take(active, axis=1),
            prior_jacobian,
            blocks,
            *self._shared(side, loaded),
        )

    def _shared(self, side: Side, loaded: list[Loaded]) -> tuple[Matrix, Matrix]:
        """The Jacobian of the shared columns in the shared parameters, and those parameters' prior precision."""
        size, width = len(side.shared_index), len(side.shared_columns)
        if size == 0:
            return np.empty((0, 0)), np.empty((0, 0))
        held = np.flatnonzero(self.problem.held[side.shared_index])
        entries, prior = [side.entries], [(held, held, np.ones(len(held)))]
        for each in loaded:
            field = each.field
            rows, slots, cells = np.nonzero(each.design)
            index = field.index[field.cells[rows, cells]]
            entries.append((rows, side.first_slot + field.slots[slots], index, each.design[rows, slots, cells]))
            own = np.searchsorted(side.shared_index, field.index)
            prior.append((own[field.rows], own[field.columns], each.precision))
        rows, columns, index, values = map(np.concatenate, zip(*entries, strict=True))
        rows = rows * width + np.searchsorted(side.shared_columns, columns)
        columns, values = np.searchsorted(side.shared_index, index), values * ~self.problem.held[index]
        small = side.rows * width * size <= max(DENSE_DESIGN_UP_TO, 4 * len(values)) and size < 400
        design = _matrix(rows, columns, values, (side.rows * width, size), small)
        rows, columns, values = map(np.concatenate, zip(*prior, strict=True))
        return design, _matrix(rows, columns, values, (size, size), small)

    def cells(self, tile: Tile) -> CellCurvature:
        likelihood = self.objective.likelihood
        if [tile] != likelihood.tiles:
            return likelihood.curvature(tile, *self.features, self.steps)
        self._only_tile = self._only_tile or likelihood.curvature(tile, *self.features, self.steps)
        return self._only_tile

    def _add_cells(self) -> None:
        likelihood = self.objective.likelihood

        def work(tile: Tile) -> list[np.ndarray]:
            """The curvature in each side's active features, summed over the tile's rows of the other side."""
            cells = self.cells(tile)
            return [
                *(
                    contractions.feature_curvature(
                        cells.second, likelihood.pairs, own.channels, own.partners[others], k == 0
                    )
                    for k, (own, others) in enumerate(zip(self.sides, tile, strict=True))
                ),
                cells.among_parameters,
            ]

        sums = likelihood.sum_over_tiles(work, (SITES, SPECIES, SPECIES))
        if count := len(self.moving):
            among = sums[2] + likelihood.normaliser_curvature(self.features[1].parameters, self.steps)
            sums[1][:, -count:, -count:] = among[:, self.moving[:, None], self.moving]
        for own, total in zip(self.sides, sums, strict=False):
            contractions.subtract_sandwiches(own.blocks, own.jacobian, total)

    def _border(self, sweeps: int) -> np.ndarray:
        """Places in x by hyperparameters."""
        point, hyper, objective = self.point, self.problem.hyper, self.objective
        border = np.zeros((len(point.x), len(hyper)))
        if len(hyper) and sweeps:
            base = objective(point.x, point, -1.0, sweeps) if objective.fields else point
            for place, index in enumerate(hyper):
                moved, step = point.x.copy(), HYPER_STEP * self.problem.units[index]
                moved[index] += step
                border[:, place] = (base.gradient - objective(moved, point, -1.0, sweeps).gradient) / step
            border[hyper] = 0.5 * (border[hyper] + border[hyper].T)
        return border

    def diagonal(self) -> np.ndarray:
        diagonal = np.ones(len(self.point.x))
        for own in self.sides:
            diagonal[own.side.index] = own.diagonal()
        diagonal[self.problem.hyper] = self.border[self.problem.hyper].diagonal()
        return diagonal

    def block_solver(self, damping: np.ndarray, move_hyper: bool = True) -> Callable[[np.ndarray], np.ndarray]:
        """Solves with each side's own curvature, as if the other side stood still."""
        parts, first = [], 0
        for own in self.sides:
            side, system = own.side, own.system(damping)
            border, first = self.border[:, first : first + len(side.hyper)], first + len(side.hyper)
            response = inverse = None
            if len(side.hyper) and move_hyper:
                response = np.column_stack([system.solve(column) for column in border[side.index].T])
                direct = border[side.hyper] + np.diag(damping[side.hyper])
                inverse = _absolute_inverse(direct - border[side.index].T @ response, np.abs(direct.diagonal()))
            parts.append((side, system, response, inverse))

        def solve(right: np.ndarray) -> np.ndarray:
            result = np.zeros(len(right))
            for side, system, response, inverse in parts:
                if not system.has_shared and response is None:
                    solve_blocks(system.roots, side.local_index, right, result)
                    continue
                own = right.take(side.index)
                step = system.solve(own)
                if response is not None:
                    result[side.hyper] = inverse @ (right[side.hyper] - own @ response)
                    step -= response @ result[side.hyper]
                result[side.index] = step
            return result

        return solve


def _absolute_inverse(matrix: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The inverse with eigenvalues made positive, so that a saddle repels."""
    scale = 1 / np.sqrt(diagonal + 1e-8)
    spectrum, vectors = np.linalg.eigh(np.nan_to_num(matrix * scale * scale[:, None]))
    vectors *= scale[:, None]
    return vectors / np.maximum(np.abs(spectrum), 1e-6) @ vectors.T


def _matrix(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int], small: bool) -> Matrix:
    if small:
        return np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).astype(float).reshape(shape)
    return sparse.csr_array((values, (rows, columns)), shape=shape)
