"""Fitting a Markov network: checks the input and chains the stages."""

from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._runtime import thread_count
from gllvm_py._warnings import warn
from gllvm_py.data import Responses, align_sites, complete_rows, wide_tables
from gllvm_py.data.arguments import choose, explains_keywords, whole_number
from gllvm_py.exceptions import ConvergenceWarning, FormulaError, InputError
from gllvm_py.formula import Design, all_columns_formula, build_design, parse_formula
from gllvm_py.markov._cost import require_affordable, use_exact
from gllvm_py.markov._estimate import estimate
from gllvm_py.markov._exact import exact_seconds
from gllvm_py.markov._pseudo import pseudo_cost
from gllvm_py.markov.inputs import locate, read_presences, varying_species
from gllvm_py.markov.priors import NetworkPrior
from gllvm_py.markov.results import MarkovResults


@explains_keywords(maxit="maxiter")
def markov_network(
    y: Any = None,
    X: Any = None,
    *,
    formula: str | None = None,
    prior: str | NetworkPrior = "logistic",
    method: str = "auto",
    data: Any = None,
    site: str | None = None,
    species: str | None = None,
    response: str | None = None,
    blanks: str | None = None,
    missing: str = "raise",
    maxiter: int = 200,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> MarkovResults:
    """Estimate direct interactions between species from presences and absences.

    The log-probability of an assemblage is, up to a constant, the sum of alpha over the species present plus the sum
    of beta over the pairs present (Harris 2016).

    Parameters
    ----------
    y : DataFrame or array
        Sites by species, 0 or 1. Species that are always or never present are set aside, with a warning.
    X : DataFrame, optional
        Covariates of the sites, on which each alpha then depends.
    formula : str, optional
        Such as ``"~ pH + habitat"``. By default, every column of `X`.
    prior : {"logistic", "normal", "cauchy", "t", "flat"} or NetworkPrior
        A name gives location 0 and scale 2 on every parameter. "flat" is maximum likelihood.
    method : {"auto", "exact", "pseudo"}
        The exact likelihood, or the joint pseudo-likelihood with sandwich errors. "auto" is exact where that takes
        under about half a minute: up to 30 species without covariates, or 20 at 2,000 sites with two.
    data, site, species, response : optional
        A long table in place of `y`, and the names of its columns, as in `gllvm`.
    blanks : {None, "zero"}
        "zero" reads empty cells, and pairs absent from `data`, as absences. Otherwise they are refused.
    missing : {"raise", "drop"}
        What to do with sites that lack a covariate.
    maxiter : int
        The most Newton steps.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.
    progress : bool, optional
        Show a progress bar. By default it appears after a few seconds.

    Returns
    -------
    MarkovResults

    Raises
    ------
    TooLargeError
        At once, if the fit would take over an hour or 4 GB.
    """
    choose("method", method, ("auto", "exact", "pseudo"))
    choose("missing", missing, ("raise", "drop"))
    whole_number("maxiter", maxiter, 1)
    threads = thread_count(n_jobs)
    prior = prior if isinstance(prior, NetworkPrior) else NetworkPrior(prior)
    variables = parse_formula("1" if formula is None else formula).variables_given
    y, X, _ = wide_tables(y, X, data, {"site": site, "species": species, "response": response}, blanks, variables)
    responses = read_presences(y, blanks=blanks)
    X = None if X is None else align_sites(X, responses, argument="X")
    if missing == "drop" and X is not None:
        used = X if formula is None else X.loc[:, X.columns.isin(variables(X.columns))]
        if (complete := complete_rows(used)) is not None:
            responses, X = responses.take(sites=complete), X[complete]
    named, (responses, set_aside) = responses.species, varying_species(responses)
    table, design = _covariates(X, formula, responses)
    covariates = np.empty((len(responses.sites), 0)) if design is None else design.matrix
    exact = _is_exact(method, len(responses.species), covariates)
    density = prior._density(named, locate(responses.species, named, "y"), covariates.shape[1])

    found = estimate(responses.values, covariates, density, exact, maxiter, threads, progress)
    presences = pd.DataFrame(responses.values.astype(np.int8), responses.sites, responses.species)
    fit = MarkovResults(found, presences, table, design, str(prior), set_aside, n_jobs)
    if not fit.converged:
        warn(fit._convergence_note(), ConvergenceWarning)
    if note := fit._unbounded_note():
        warn(note)
    return fit


def _covariates(
    X: pd.DataFrame | None, formula: str | None, responses: Responses
) -> tuple[pd.DataFrame | None, Design | None]:
    """The columns of `X` that the formula mentions, and their design; neither if it has only an intercept."""
    if X is None and formula is not None and ((parsed := parse_formula(formula)).variables or parsed.uses_dot):
        raise InputError(f"formula {formula!r} needs the table of covariates: pass it as X.")
    table = pd.DataFrame(index=responses.sites) if X is None else X
    if formula is None and X is None:
        return None, None
    formula = all_columns_formula(table.columns) if formula is None else formula
    if bars := parse_formula(formula).bars:
        raise FormulaError(f"A Markov network has no random terms such as {bars[0].label}. Use a fixed factor instead.")
    design = build_design(formula, table)
    if not design.intercept or design.offset is not None:
        raise FormulaError("A Markov network always has an intercept, alpha, and no offset. Remove 0, -1 or offset().")
    if not design.columns:
        return None, None
    return table[[name for name in table.columns if name in design.variables or str(name) in formula]].copy(), design


def _is_exact(method: str, species: int, covariates: np.ndarray) -> bool:
    seconds = exact_seconds(species, np.column_stack([np.ones(len(covariates)), covariates]))
    task = f"fit of {species:,} species at {len(covariates):,} sites"
    if use_exact(method, seconds, f"An exact {task}", "pseudo"):
        return True
    advice = "Keep the commoner species, or use gllvm(), whose cost grows only in step with their number."
    require_affordable(f"A pseudo-likelihood {task}", advice, *pseudo_cost(len(covariates), species))
    return False
