"""Each species' whole response to each covariate, whichever terms it comes from, and Wald tests on it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from gllvm_py.data import suggest
from gllvm_py.data.labels import INTERCEPT
from gllvm_py.exceptions import InputError
from gllvm_py.inference.fitted import Fitted


@dataclass(frozen=True)
class SpeciesSlopes:
    """`values` is species by covariates; `index` and `slopes` add a third axis, over places in x."""

    names: list[str]
    terms: list[str]
    factors: dict[str, pd.DataFrame]
    values: np.ndarray
    index: np.ndarray
    slopes: np.ndarray

    def linearised(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (index, slopes) of values @ weights, species by species."""
        used = np.flatnonzero(weights.any(axis=1))
        index = np.repeat(self.index[:, used].reshape(len(self.values), -1), weights.shape[1], axis=0)
        return index, np.einsum("jkw,kc->jckw", self.slopes[:, used], weights[used]).reshape(index.shape)

    @property
    def each(self) -> tuple[np.ndarray, np.ndarray]:
        return self.index.reshape(self.values.size, -1), self.slopes.reshape(self.values.size, -1)


def species_slopes(fitted: Fitted) -> SpeciesSlopes:
    """Own slopes, those implied by constrained axes, and the sums of mean, trait and random slopes."""
    terms, x, p = fitted.model.terms, fitted.x, fitted.problem.species.rows
    parts, designs = [], []
    if terms.slopes.names and terms.slopes.design is not None:
        own = next(each for each in fitted.estimates if each.block == "Xcoef")
        parts.append((terms.slopes.names, own.values, own.index, own.slopes))
        designs.append(terms.slopes.design)
    if fitted.axes is not None and (environment := fitted.axes.ordination.environment) is not None:
        parts.append((environment.names, *fitted.axes.implied_slopes()))
        designs += environment.designs
    if terms.community is not None:
        parts.append(terms.community.species_slopes(x))
        designs += [each.design for each in terms.community.designs]
    if terms.random_slopes is not None:
        table, index, slopes = terms.random_slopes.effects(x)["Br"]
        parts.append((terms.random_slopes.names, table.to_numpy(), index, slopes))
    term_of = {name: term for design in designs for name, term in zip(design.columns, design.terms, strict=True)}
    names = [name for name in dict.fromkeys(name for part in parts for name in part[0]) if name != INTERCEPT]
    edges = np.cumsum([0] + [part[2].shape[1] for part in parts])
    values, slopes = np.zeros((p, len(names))), np.zeros((p, len(names), edges[-1]))
    index = np.zeros(slopes.shape, np.intp)
    for (own_names, own_values, own_index, own_slopes), start, stop in zip(parts, edges, edges[1:], strict=False):
        for k, name in enumerate(own_names):
            if name != INTERCEPT:
                place, rows = names.index(name), slice(k, None, len(own_names))
                values[:, place] += own_values.ravel()[rows]
                index[:, place, start:stop], slopes[:, place, start:stop] = own_index[rows], own_slopes[rows]
    factors = {term: coding for design in designs for term, coding in design.factors.items()}
    return SpeciesSlopes(names, [term_of[name] for name in names], factors, values, index, slopes)


def term_tests(fitted: Fitted, slopes: SpeciesSlopes) -> pd.DataFrame:
    """A Wald test of each term for each species. Through constrained axes, a term's slopes may have a lower rank."""
    if not slopes.names:
        raise InputError("This model has no covariates to test.")
    tables = {}
    for term in dict.fromkeys(slopes.terms):
        chosen = np.array(slopes.terms) == term
        covariances = fitted.covariances([slopes.linearised(np.eye(len(chosen))[:, chosen])], int(chosen.sum()))
        with np.errstate(all="ignore"):
            sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
            z = slopes.values[:, chosen] / sds
            usable = np.isfinite(z).all(axis=1)
            spectrum, vectors = np.linalg.eigh((covariances / sds[:, :, None] / sds[:, None, :])[usable])
        statistic, rank = np.full(len(z), np.nan), np.full(len(z), chosen.sum())
        rank[usable] = (spectrum > 1e-9).sum(axis=1)
        statistic[usable] = (
            np.einsum("jk,jkc->jc", z[usable], vectors) ** 2 / np.where(spectrum > 1e-9, spectrum, np.inf)
        ).sum(axis=1)
        tables[term] = pd.DataFrame(
            {"statistic": statistic, "df": rank, "pvalue": special.chdtrc(rank, statistic)}, fitted.model.labels
        )
    return pd.concat(tables, names=["term", "species"])


def level_contrasts(fitted: Fitted, slopes: SpeciesSlopes, term: str) -> tuple[pd.Series, pd.Series]:
    """The difference between each pair of a factor's levels, for each species, and its standard error."""
    if term not in slopes.factors:
        raise InputError(
            f"{term!r} is not among the model's factors, {list(slopes.factors)}.{suggest(term, slopes.factors)}"
        )
    coding = slopes.factors[term].reindex(columns=slopes.names, fill_value=0.0)
    pairs = list(combinations(coding.index, 2))
    weights = np.column_stack([coding.loc[second] - coding.loc[first] for first, second in pairs])
    with np.errstate(invalid="ignore"):
        values = np.where(weights != 0, slopes.values[:, :, None] * weights, 0.0).sum(axis=1).ravel()
    errors = np.where(np.isfinite(values), fitted.errors([slopes.linearised(weights)]), np.nan)
    names = [f"{second} - {first}" for first, second in pairs]
    index = pd.MultiIndex.from_product([fitted.model.labels, names], names=["species", "contrast"])
    return pd.Series(values, index), pd.Series(errors, index)
