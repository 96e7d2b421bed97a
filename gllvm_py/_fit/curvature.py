"""Second derivatives of the objective, in the blocks that its structure gives. Signs are those of an information."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gllvm_py._fit.features import Features
from gllvm_py._fit.field import Loaded
from gllvm_py._fit.layout import NO_INDEX, Side
from gllvm_py._fit.likelihood import STEP, CellCurvature, Tile
from gllvm_py._fit.objective import Objective, Point
from gllvm_py._kernels.steps import solve_blocks
from gllvm_py._linalg.arrow import ArrowSystem, Matrix
from gllvm_py._linalg.slicing import spans
from gllvm_py._runtime import ordered_map

DENSE_DESIGN_UP_TO = 200_000
STACKED_ROWS = 20_000
ROW_STEP = 1e-6
HYPER_STEP = 1e-5
MEAN, VARIANCE, PRIOR, PARAMETERS = range(4)


@dataclass
class SideCurvature:
    """One side's blocks, over its local and then its shared columns.

    For each kind of feature, `active` lists those that depend on the table, and `jacobians` is rows by active
    features by columns.
    """

    side: Side
    layers: int
    active: list[np.ndarray]
    jacobians: list[np.ndarray]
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
        self.steps = np.zeros(natural.shape)
        slopes = np.abs(species.jacobians[PARAMETERS]).max(axis=2, initial=0.0)
        chosen = species.active[PARAMETERS]
        self.steps[:, chosen] = np.where(slopes > 0, STEP * slopes + 1e-7 * np.abs(natural[:, chosen]), 0.0)
        self._only_tile: CellCurvature | None = None
        self._add_cells()
        self.border = self._border(sweeps)

    def _side(self, k: int, loaded: list[Loaded]) -> SideCurvature:
        """Differentiate the side's map, moving one column in all rows at once."""
        side, mapping, cells = self.problem.sides[k], self.objective.maps[k], self.point.details
        table, columns = cells.tables[k], np.concatenate([side.local_columns, side.shared_columns])
        skipped = (*mapping.constant_columns, 0, 0)
        base = [
            np.empty((side.rows, 0)) if each is None else each[:, skip:]
            for each, skip in zip(cells.features[k], skipped, strict=True)
        ]
        jacobians = [np.empty((len(columns), *each.shape)) for each in base]
        blocks = np.empty((len(columns), side.rows, len(columns)))
        free = np.ones((side.rows, len(columns)))
        free[:, : len(side.local_columns)] = ~self.problem.held[side.local_index]
        steps = ROW_STEP * (np.abs(table) + side.unit)[:, columns]
        weights = (free / steps).T[:, :, None]
        for batch in spans(len(columns), STACKED_ROWS // len(base[0])):
            copies = batch.stop - batch.start
            moved = table[None].repeat(copies, axis=0)
            moved[np.arange(copies), :, columns[batch]] += steps.T[batch]
            scales, shared = cells.scales if k == 0 else None, _stack(cells.shared[k], copies)
            mapped = mapping.stacked(copies)(moved.reshape(-1, side.width), scales, shared, False)
            for jacobian, new, old in zip(jacobians, mapped.features, base, strict=True):
                if old.size:
                    own = weights[batch] if len(old) == side.rows else np.repeat(weights[batch], mapping.layers, axis=1)
                    jacobian[batch] = (new.reshape(copies, *old.shape) - old) * own
            mean, variance, prior, parameters = cells.slopes[k]
            pulled = mapped.pull(
                Features(_stack(mean, copies), _stack(variance, copies), prior, _stack(parameters, copies))
            )
            blocks[batch] = (cells.pulled[k].table - pulled.table.reshape(moved.shape))[:, :, columns] * weights[batch]
        active = [np.flatnonzero(jacobian.any(axis=(0, 1))) if jacobian.size else NO_INDEX for jacobian in jacobians]
        jacobians = [
            jacobian[:, :, own].transpose(1, 2, 0).copy() for jacobian, own in zip(jacobians, active, strict=True)
        ]
        active = [own + skip for own, skip in zip(active, skipped, strict=True)]
        blocks, diagonal = np.ascontiguousarray((blocks * free).swapaxes(0, 1)), np.arange(len(columns))
        blocks[:, diagonal, diagonal] += 1 - free
        return SideCurvature(side, mapping.layers, active, jacobians, blocks, *self._shared(side, loaded))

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

    def channels(self, k: int) -> list[tuple[int, int, slice]]:
        """The cell variables that side k moves: their number in CellCurvature, kind of feature, and active features."""
        active = self.sides[k].active
        whole = [(kind, kind, slice(None)) for kind in (MEAN, VARIANCE) if len(active[kind])]
        return whole + [(2 + int(own), PARAMETERS, slice(at, at + 1)) for at, own in enumerate(active[PARAMETERS])]

    def partners(self, k: int, kind: int, rows: slice) -> np.ndarray:
        """The other side's features that multiply side k's active ones."""
        if kind == PARAMETERS:
            return np.ones((rows.stop - rows.start, 1))
        return self.features[1 - k][kind][rows][:, self.sides[k].active[kind]]

    def _add_cells(self) -> None:
        likelihood, species = self.objective.likelihood, self.sides[1]

        def work(tile: Tile) -> tuple:
            cells = self.cells(tile)
            return self._contract(0, cells, tile[0]), self._contract(1, cells, tile[1]), cells.among_parameters

        sums: list[np.ndarray] = []
        results = ordered_map(work, likelihood.tiles, likelihood.threads if len(likelihood.tiles) > 1 else 1)
        for (rows, columns), parts in zip(likelihood.tiles, results, strict=True):
            sums = sums or [np.zeros((likelihood.y.shape[k == 0], *part.shape[1:])) for k, part in enumerate(parts)]
            for total, part, span in zip(sums, parts, (columns, rows, rows), strict=True):
                total[span] += part
        if count := len(chosen := species.active[PARAMETERS]):
            among = sums[2] + likelihood.normaliser_curvature(self.features[1].parameters, self.steps)
            sums[1][:, -count:, -count:] = among[:, chosen[:, None], chosen]
        for own, total in zip(self.sides, sums, strict=False):
            kinds = [own.jacobians[kind] for kind in (MEAN, VARIANCE, PARAMETERS) if own.jacobians[kind].shape[1]]
            if kinds:
                jacobian = np.concatenate(kinds, axis=1)
                stacked = (own.side.rows, -1, jacobian.shape[2])
                own.blocks -= jacobian.reshape(stacked).mT @ (total @ jacobian).reshape(stacked)
            own.blocks = 0.5 * (own.blocks + own.blocks.mT)

    def _contract(self, k: int, cells: CellCurvature, others: slice) -> np.ndarray:
        """The curvature in side k's active features, summed over a tile's rows of the other side."""
        channels = [(channel, self.partners(k, kind, others)) for channel, kind, _ in self.channels(k)]
        edges = np.cumsum([0] + [partner.shape[1] for _, partner in channels])
        total = np.zeros((cells.first[0].shape[k == 0], edges[-1], edges[-1]))
        for a, (first, left) in enumerate(channels):
            for b, (second, right) in enumerate(channels[a:], start=a):
                if (weights := cells.second.get((first, second))) is None:
                    continue
                products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
                block = ((weights.T if k == 0 else weights) @ products).reshape(-1, left.shape[1], right.shape[1])
                total[:, edges[a] : edges[a + 1], edges[b] : edges[b + 1]] = block
                total[:, edges[b] : edges[b + 1], edges[a] : edges[a + 1]] = block.mT
        return total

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


def _stack(table: Any, copies: int) -> Any:
    return table if table is None or copies == 1 else np.concatenate([table] * copies)


def _matrix(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int], small: bool) -> Matrix:
    if small:
        return np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).astype(float).reshape(shape)
    return sparse.csr_array((values, (rows, columns)), shape=shape)
