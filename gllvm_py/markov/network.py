"""A Markov network with known coefficients, and what follows from them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from gllvm_py._runtime import serial_blas, thread_count
from gllvm_py.data import Responses, align_labels, align_sites, as_table, suggest
from gllvm_py.data.arguments import choose, whole_number
from gllvm_py.data.labels import clean_labels, is_default, listing, require_unique
from gllvm_py.data.tables import numbered
from gllvm_py.exceptions import InputError, TooLargeError
from gllvm_py.markov import _gibbs, _marginals
from gllvm_py.markov._cost import require_affordable, use_exact
from gllvm_py.markov._enumeration import Enumeration, pass_seconds
from gllvm_py.markov._grid import pair_energy, states
from gllvm_py.markov.inputs import Seed, locate, pair_table, read_presences
from gllvm_py.plotting.heatmap import heatmap
from gllvm_py.plotting.network import network_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHODS = ("auto", "exact", "gibbs")
SWEEPS = 500
MOST_LISTED = 18
BETA_LABEL = "Direct interaction (log odds ratio)"


class MarkovNetwork:
    """A network of species with given coefficients. A fit is one too, and has all these methods.

    Parameters
    ----------
    alpha : Series, mapping or sequence
        Each species' log-odds of presence when all others are absent.
    beta : DataFrame, array or mapping
        What the presence of one species adds to the log-odds of another: a symmetric table, whose diagonal is
        ignored, or a mapping from pairs. Pairs left out get zero.
    Xcoef : DataFrame, optional
        Species by covariates: slopes that make alpha depend on the site. Methods then need `X`, with those columns.
    n_jobs : int, optional
        Threads for exact sums; by default every core.

    Examples
    --------
    >>> network = MarkovNetwork({"oak": 1, "ivy": 2}, {("oak", "ivy"): -1})
    >>> network.assemblages().round(2).tolist()
    [0.05, 0.15, 0.4, 0.4]
    """

    _observed: np.ndarray | None = None

    def __init__(self, alpha: Any, beta: Any, Xcoef: pd.DataFrame | None = None, *, n_jobs: int | None = None) -> None:
        intercepts = pd.Series(alpha)
        if is_default(intercepts.index):
            named = isinstance(beta, pd.DataFrame) and beta.shape[1] == len(intercepts)
            intercepts = intercepts.set_axis(beta.columns if named else numbered("sp", len(intercepts)))
        self.species = clean_labels(intercepts.index)
        require_unique(self.species, "alpha", "row")
        slopes = (
            pd.DataFrame(index=self.species) if Xcoef is None else align_labels(Xcoef, self.species, argument="Xcoef")
        )
        self._columns = list(slopes.columns)
        self._own = np.column_stack([_numbers(intercepts.to_frame(), "alpha"), _numbers(slopes, "Xcoef")])
        self._beta = _numbers(pd.DataFrame(pair_table(beta, self.species, 0.0, "beta"), self.species), "beta")
        self.n_jobs = n_jobs

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.species)} species>"

    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Own coefficients and interactions, as shown to the user."""
        return self._own, self._beta

    @property
    def alpha(self) -> pd.Series:
        """Each species' log-odds of presence with no other species, and all covariates at zero."""
        return pd.Series(self._coefficients()[0][:, 0], self.species, name="alpha", copy=True)

    @property
    def beta(self) -> pd.DataFrame:
        """The interactions: symmetric with a zero diagonal, and positive where species favour each other."""
        return pd.DataFrame(self._coefficients()[1], self.species, self.species, copy=True)

    @property
    def Xcoef(self) -> pd.DataFrame:
        """Species by covariates: the slopes of alpha. It has no columns if there are no covariates."""
        return pd.DataFrame(self._coefficients()[0][:, 1:], self.species, self._columns, copy=True)

    def probability(self, y: Any, X: Any = None, *, log: bool = False) -> pd.Series:
        """The exact probability of each assemblage.

        Parameters
        ----------
        y : DataFrame or mapping
            A 0/1 row for each assemblage, with every species.
        X : DataFrame or mapping, optional
            Covariates: a row for each assemblage, or one for all.
        log : bool
            Return logarithms.

        Returns
        -------
        Series
        """
        sites, fields, present = self._sites(X, y, "y", complete=True)
        with serial_blas():
            sums, field_of_site = self._enumeration(fields, passes=1)
            energy = np.vecdot(fields, present) + pair_energy(present, self._beta)
            value = energy - sums.log_partition[field_of_site]
        return pd.Series(value if log else np.exp(value), sites, name="log_probability" if log else "probability")

    def assemblages(self, X: Any = None) -> pd.Series:
        """The probability of every assemblage of up to 18 species, at the one site that `X` describes.

        Returns
        -------
        Series
            Its index has a 0/1 level for each species.
        """
        count = len(self.species)
        if count > MOST_LISTED:
            raise TooLargeError(f"{count} species form 2^{count} assemblages. Pass those of interest to probability().")
        fields = np.unique(self._sites(X)[1], axis=0)
        if len(fields) > 1:
            raise InputError("assemblages() describes one site: pass a single row of covariates as X.")
        present = states(np.arange(2**count), count)
        energy = present @ fields[0] + pair_energy(present, self._beta)
        index = pd.MultiIndex.from_arrays(list(present.T.astype(np.int8)), names=list(self.species))
        return pd.Series(np.exp(energy - np.logaddexp.reduce(energy)), index, name="probability")

    def predict(
        self, X: Any = None, *, given: Any = None, method: str = "auto", sweeps: int = SWEEPS, seed: Seed = 0
    ) -> pd.DataFrame:
        """Each species' probability of presence, averaged over the species that are not given.

        Parameters
        ----------
        X : DataFrame or mapping, optional
            Covariates of the sites. By default a fit uses its own.
        given : DataFrame or mapping, optional
            Presences (1) and absences (0) of some species, for each site or for all. NaN is unknown.
        method : {"auto", "exact", "gibbs"}
            "auto" is exact where that takes under about half a minute.
        sweeps : int
            Length of each Gibbs chain.
        seed : int or Generator
            For Gibbs sampling.

        Returns
        -------
        DataFrame
            Sites by species. Given cells keep their values.
        """
        sites, fields, known = self._sites(X, given, "given")
        with serial_blas():
            if self._sums_exactly(method, sweeps, _marginals.marginal_seconds(fields, self._beta, known)):
                values = _marginals.exact_marginals(fields, self._beta, known, thread_count(self.n_jobs))
            else:
                rng = np.random.default_rng(seed)
                values = _marginals.gibbs_marginals(fields, self._beta, known, self._observed, sweeps, rng)
        return pd.DataFrame(values, sites, self.species)

    def conditional(self, y: Any, X: Any = None) -> pd.DataFrame:
        """Each cell's probability of presence, given all other species at its site. Arguments are `probability`'s."""
        sites, fields, present = self._sites(X, y, "y", complete=True)
        return pd.DataFrame(expit(fields + present @ self._beta), sites, self.species)

    def prevalence(self, X: Any = None, *, method: str = "auto", sweeps: int = SWEEPS, seed: Seed = 0) -> pd.DataFrame:
        """The share of sites that each species is expected to occupy. The arguments are those of `predict`.

        Returns
        -------
        DataFrame
            Columns with_interactions, without_interactions (every beta set to zero) and their difference.
        """
        together = self.predict(X, method=method, sweeps=sweeps, seed=seed).mean()
        alone = expit(self._sites(X)[1]).mean(axis=0)
        return pd.DataFrame(
            {"with_interactions": together, "without_interactions": alone, "difference": together - alone}
        )

    def correlation(self, X: Any = None) -> pd.DataFrame:
        """The exact correlations of presences across the sites of `X`: direct and indirect effects together."""
        with serial_blas():
            sums, field_of_site = self._enumeration(self._sites(X)[1], passes=8)
            both = np.average(sums.average(sums.block_products), axis=0, weights=np.bincount(field_of_site))
        covariance = both - np.outer(both.diagonal(), both.diagonal())
        spread = np.sqrt(covariance.diagonal())
        return pd.DataFrame(covariance / np.outer(spread, spread), self.species, self.species)

    def simulate(
        self,
        n_sites: int | None = None,
        X: Any = None,
        *,
        method: str = "auto",
        sweeps: int = SWEEPS,
        seed: Seed = None,
    ) -> pd.DataFrame:
        """Draw an assemblage at each site.

        Parameters
        ----------
        n_sites : int, optional
            How many identical sites. By default, the rows of `X`, or the sites of a fit.
        X : DataFrame or mapping, optional
            Covariates of the sites.
        method : {"auto", "exact", "gibbs"}
            "auto" is exact where that takes under about half a minute.
        sweeps : int
            Length of each site's Gibbs chain. Strong interactions need longer chains.
        seed : int or Generator, optional

        Returns
        -------
        DataFrame
            Sites by species, 0 or 1.
        """
        sites, fields, _ = self._sites(X)
        distinct, field_of_site = np.unique(fields, axis=0, return_inverse=True)
        if n_sites is not None and n_sites != len(sites):
            whole_number("n_sites", n_sites, 1)
            if len(distinct) > 1:
                raise InputError(f"The covariates describe {len(sites)} sites, not {n_sites}. Pass X without n_sites.")
            sites, field_of_site = pd.RangeIndex(n_sites), np.zeros(n_sites, int)
        rng = np.random.default_rng(seed)
        with serial_blas():
            if self._sums_exactly(method, sweeps, 2 * pass_seconds(len(self.species), len(distinct))):
                drawn = Enumeration(distinct, self._beta, thread_count(self.n_jobs)).draw(field_of_site, rng)
            else:
                fields = distinct[field_of_site]
                start = _marginals.starting_states(fields, self._observed, rng)
                drawn = _gibbs.last_state(fields, self._beta, start, _gibbs.presence_sampler(rng), sweeps)
        return pd.DataFrame(drawn.astype(int), sites, self.species)

    def plot(self, ax: "Axes | None" = None, *, threshold: float = 0.0) -> "Axes":
        """Draw the species on a ring, joined by the interactions larger in size than `threshold`."""
        return network_plot(self.beta, self.beta.abs() > threshold, ax=ax)

    def heatmap(self, ax: "Axes | None" = None, *, order: str | None = "cluster") -> "Axes":
        """Draw `beta` as a heat map, with species in their own order (None) or by "cluster" or "angle"."""
        return heatmap(self.beta, ax=ax, order=order, label=BETA_LABEL)

    def _sums_exactly(self, method: str, sweeps: int, seconds: float) -> bool:
        choose("method", method, METHODS)
        whole_number("sweeps", sweeps, 1)
        return use_exact(method, seconds, f"Exact sums over {len(self.species)} species", "gibbs")

    def _enumeration(self, fields: np.ndarray, passes: int) -> tuple[Enumeration, np.ndarray]:
        distinct, field_of_site = np.unique(fields, axis=0, return_inverse=True)
        seconds = passes * pass_seconds(len(self.species), len(distinct))
        advice = "Estimate what you need from simulate(), which works at any size."
        require_affordable(f"Exact sums over {len(self.species)} species", advice, seconds)
        return Enumeration(distinct, self._beta, thread_count(self.n_jobs)), field_of_site

    def _sites(
        self, X: Any, y: Any = None, argument: str = "y", complete: bool = False
    ) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """Site labels, each site's fields, and its known presences. A single row of either table serves all sites."""
        X, (y, one_for_all) = _as_rows(X, self._variables())[0], _as_rows(y, self.species)
        table = self._own_sites() if X is None else as_table(X, argument="X")
        sites, known = table.index, np.full((1, len(self.species)), np.nan)
        if y is not None:
            responses = read_presences(y, argument, blanks="missing")
            known = self._by_species(responses, hasattr(y, "columns"), complete)
            if not one_for_all or (X is None and not self._columns):
                sites = responses.sites
                if not self._columns:
                    table = table.iloc[:1]
                elif len(table) > 1:
                    table = align_sites(table if X is None else X, responses, argument="X")
        fields = self._own[:, 0] + self._covariates(table) @ self._own[:, 1:].T
        shape = (len(sites), len(self.species))
        if not len(sites):
            raise InputError("X has no rows.")
        return sites, np.broadcast_to(fields, shape), np.broadcast_to(known, shape)

    def _by_species(self, responses: Responses, has_header: bool, complete: bool) -> np.ndarray:
        """The responses under the network's species, NaN for those that they lack."""
        named, count = self._nameable(), len(responses.species)
        # Names such as 0 or sp1 may be mere positions. They count if ours are the same, in a header or a whole table.
        ours = responses.species.isin(named).all() and (has_header or count == len(named) > len(self.species))
        if responses.has_species_labels or ours:
            columns = locate(responses.species, named, responses.argument)
        elif count == len(self.species):
            columns = np.arange(count)
        else:
            raise InputError(f"{responses.argument} needs species names, or all {len(self.species)} columns in order.")
        known = np.full((len(responses.sites), len(named)), np.nan)
        known[:, columns] = responses.values
        known = known[:, : len(self.species)]
        if complete and np.isnan(known).any():
            lacking = listing(self.species[np.isnan(known).any(axis=0)])
            raise InputError(f"y lacks values for species {lacking}. For partly known sites, use predict(given=y).")
        return known

    def _nameable(self) -> pd.Index:
        """The species, followed by any other names that a table may carry."""
        return self.species

    def _variables(self) -> Sequence[str]:
        """The columns that X needs."""
        return self._columns

    def _own_sites(self) -> pd.DataFrame:
        """The sites meant when there is no X."""
        if self._columns:
            raise InputError(f"This network depends on {listing(self._columns)}: pass them as X.")
        return pd.DataFrame(index=pd.RangeIndex(1))

    def _covariates(self, table: pd.DataFrame) -> np.ndarray:
        for name in self._columns:
            if name not in table.columns:
                raise InputError(f"X has no column {name!r}.{suggest(name, table.columns)}")
        return _numbers(table[self._columns], "X")


def _as_rows(value: Any, names: Sequence[Any] | pd.Index) -> tuple[Any, bool]:
    """`value` as a table, and whether it came as a single site: one item for each of some `names`."""
    if isinstance(value, pd.Series) and value.name in names and not value.index.isin(names).all():
        return value.to_frame(), False
    if isinstance(value, Mapping | pd.Series) and all(np.ndim(item) == 0 for _, item in value.items()):
        return pd.DataFrame([dict(value)]), True
    if isinstance(value, list | tuple | np.ndarray) and len(value) == len(names) > 1 and np.ndim(value[0]) == 0:
        return np.array([value]), True
    return value, False


def _numbers(table: pd.DataFrame, argument: str) -> np.ndarray:
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise InputError(f"{argument} must hold finite numbers, but does not for {listing(table.index[~finite])}.")
    return values
