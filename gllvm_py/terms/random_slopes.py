"""Species' deviations from the community's response, independent or along a phylogeny."""

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import NO_INDEX, Component, SmallMap
from gllvm_py.covariance import Blocks, Independent, Known, Structure, Tree
from gllvm_py.data import Phylogeny
from gllvm_py.data.labels import listing
from gllvm_py.terms.base import Assembly, Effects, Estimates, NewSites, Scaling, Share, shares_by_term
from gllvm_py.terms.community import Columns
from gllvm_py.terms.factors import CholeskyFactor, component_slopes, correlation_blocks
from gllvm_py.terms.slopes import CovariateTerm

NO_SIGNAL = 1e-5
OFF_CENTRE = 2.5  # in SDs of the covariate


class RandomSlopes(CovariateTerm):
    """With a phylogeny, b = sqrt(rho) p + sqrt(1 - rho) e: p is Brownian, e independent, and both have one covariance.

    `groups` pairs the columns of each bar term with whether its effects are correlated.
    """

    def __init__(
        self,
        groups: list[tuple[Columns, bool]],
        phylogeny: Phylogeny | None,
        signal_by_term: bool,
        species: np.ndarray,
        labels: pd.Index,
    ) -> None:
        self.designs = [columns for columns, _ in groups]
        self.phylogeny, self.signal_by_term, self.species, self.labels = phylogeny, signal_by_term, species, labels
        self.names = [name for design in self.designs for name in design.names]
        self.blocks = correlation_blocks((len(columns.names), correlated) for columns, correlated in groups)
        matrix = np.hstack([design.matrix() for design in self.designs])
        self.scales = Scaling.of(matrix, centre=False).scales
        self.covariates = matrix / self.scales

    def new_covariates(self, new: NewSites) -> np.ndarray:
        return np.hstack([design.matrix(new.table) for design in self.designs]) / self.scales

    def register(self, assembly: Assembly) -> None:
        side, registry, count, k = assembly.species, assembly.registry, len(self.species), len(self.names)
        self.factor = factor = CholeskyFactor(assembly, side, self.blocks, assembly.common_unit)
        self.angles = NO_INDEX
        parts = [(Independent(count), np.arange(count), np.ones(count), SmallMap(factor.index, factor))]
        if self.phylogeny is not None:
            self.angles = side.add_hyper(registry.new(k if self.signal_by_term else 1, np.pi / 4, 0.4))
            both, split = np.concatenate([factor.index, self.angles]), len(factor.index)
            own, inherited = (
                SmallMap(both, lambda hyper, part=part: part(hyper[..., split:, None]) * factor(hyper[..., :split]))  # type: ignore[misc]
                for part in (np.sin, np.cos)
            )
            parts = [(*parts[0][:3], own), (*self._ancestry(self.phylogeny), inherited)]  # type: ignore[list-item]
        self.components = [
            Component(
                np.arange(k),
                structure,
                level,
                weight[:, None, None] * np.eye(k),
                mapping,
                registry.new((structure.size, k)),
                column_scales=factor.column_scales,
            )
            for structure, level, weight, mapping in parts
        ]
        side.add_group(self.components)
        self.df = len(factor.index) + len(self.angles)

    def _ancestry(self, phylogeny: Phylogeny) -> tuple[Structure, np.ndarray, np.ndarray]:
        """The structure, each column's level in it, and the weight that gives each column unit variance."""
        count = self.species.max() + 1
        structure: Structure
        if phylogeny.parent is None:
            structure, level, weight = Known(phylogeny.correlation()), np.arange(count), np.ones(count)
        else:
            level, weight = np.asarray(phylogeny.node_of_species), np.asarray(phylogeny.tip_scale)
            structure, weight = Tree(phylogeny.parent, phylogeny.length * weight.min() ** 2), weight / weight.min()
        if len(self.species) == count:
            return structure, level, weight
        is_presence = np.arange(len(self.species)) >= count
        return Blocks([structure, structure]), level[self.species] + structure.size * is_presence, weight[self.species]

    def signal(self, x: np.ndarray) -> np.ndarray:
        """For each covariate."""
        return np.broadcast_to(np.cos(x[self.angles]) ** 2 if len(self.angles) else 0.0, len(self.names))

    def covariance(self, x: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Among species, of their deviations at one vector of covariates."""
        own, *inherited = (((covariates / self.scales) @ part.factor(x)) ** 2 for part in self.components)
        covariance = own.sum() * np.eye(len(self.species))
        if self.phylogeny is not None:
            is_presence = np.arange(len(self.species)) > self.species.max()
            related = self.phylogeny.correlation()[np.ix_(self.species, self.species)]
            covariance += inherited[0].sum() * related * (is_presence[:, None] == is_presence)
        return covariance

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        found = [
            self.factor.sds("sigmaB", self.names, x, self.scales),
            *self.factor.correlations("corB", self.names, x),
        ]
        if len(self.angles):
            signal, zero = np.cos(x[self.angles]) ** 2, self.factor.at_zero(x)
            undefined = np.where(zero if self.signal_by_term else zero.all(), np.nan, 1.0)
            ends = ~(np.minimum(signal, 1 - signal) * undefined > NO_SIGNAL)
            mapping = SmallMap(self.angles, lambda a: np.where(ends, signal.round(), np.cos(a) ** 2) * undefined)
            found.append(Estimates.mapped("rho_sp", self.names if self.signal_by_term else [""], x, mapping, ends))
        return found

    def notes(self, x: np.ndarray) -> list[str]:
        """Unlike fixed slopes, random ones change with their covariate's origin."""
        columns = zip(self.names, self.covariates.T, strict=True)
        far = [
            name for name, each in columns if abs(each.mean()) > OFF_CENTRE * each.std() and len(np.unique(each)) > 2
        ]
        if not far:
            return []
        return [
            f"Random slopes pivot about zero, far from the values of {listing(far)}. Consider scale() in the formula."
        ]

    def effects(self, x: np.ndarray) -> dict[str, Effects]:
        parts = [component_slopes(part, x, part.level, part.basis[:, 0, :1] / self.scales) for part in self.components]
        values, index, slopes = zip(*parts, strict=True)
        return {"Br": Effects(pd.DataFrame(sum(values), self.labels, self.names), np.hstack(index), np.hstack(slopes))}

    def shares(self, x: np.ndarray) -> list[Share]:
        slopes = sum(part.basis[:, 0, :1] * part.effects(x)[part.level] for part in self.components)
        return shares_by_term([term for design in self.designs for term in design.terms], self.covariates, slopes)  # type: ignore[arg-type]
