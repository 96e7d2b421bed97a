"""Terms and families, put together into the arrays that the fitter sees."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import Registry, Side
from gllvm_py._fit.problem import Axes, Problem, Shape
from gllvm_py._fit.quadrature import product_rule
from gllvm_py._fit.working import working_fit
from gllvm_py._linalg.slicing import take_columns
from gllvm_py._runtime import require_memory
from gllvm_py.data import suggest
from gllvm_py.data.labels import PRESENCE
from gllvm_py.exceptions import InputError
from gllvm_py.families import Community, FamilyOptions, Tweedie
from gllvm_py.families.links import LINKS
from gllvm_py.specification.formulas import TermReader, Terms
from gllvm_py.specification.model import Model
from gllvm_py.specification.options import METHODS, Options
from gllvm_py.specification.penalty import PenaltyChoice
from gllvm_py.specification.tables import Tables, read_tables
from gllvm_py.terms.base import Assembly
from gllvm_py.terms.dispersion import FamilyParameters


def assemble(options: Options) -> Model:
    penalty = PenaltyChoice.read(options.penalty, options.method)
    return assemble_tables(options, read_tables(options), penalty)


def assemble_tables(options: Options, tables: Tables, penalty: PenaltyChoice) -> Model:
    community = Community(tables.kinds, tables.responses.values, tables.trials, _family_options(options))
    _check_families(community, options)
    species, columns = tables.responses.species, community.species_of_column
    labels = species
    if len(columns) > len(species):
        labels = species.append(pd.Index([f"{name}{PRESENCE}" for name in species[columns[len(species) :]]]))
    terms = TermReader(options, tables, columns, labels).read()
    family_parameters, problem = _problem(options, tables, community, terms)
    # The tables are now held in cleaned form, so the caller's own can be let go.
    kept = replace(options, y=None, X=None, TR=None, data=None, studyDesign=None, offset=None, colMat=None)
    return Model(kept, tables, labels, terms, family_parameters, problem, penalty)


def _family_options(options: Options) -> FamilyOptions:
    cutoffs = FamilyOptions.cutoffs if options.zetacutoff is None else options.zetacutoff
    if np.shape(cutoffs) != (2,) or not all(isinstance(each, Real) for each in cutoffs) or not cutoffs[0] < cutoffs[1]:
        raise InputError(f"zetacutoff must be a lower and an upper cut-off, such as (0, 20), not {cutoffs!r}.")
    lower, upper = map(float, cutoffs)
    return FamilyOptions(options.link, options.Power, options.zeta_struc == "common", (lower, upper))


def _check_families(community: Community, options: Options) -> None:
    families, link = community.families, options.link
    for family in families:
        if options.method == "VA" and not family.has_bound:
            others = ", ".join(repr(method) for method in METHODS if method != "VA")
            raise InputError(f"Family {family.name!r} has no closed form for method 'VA'. Its methods are {others}.")
        # In a mixture, `link` is for the families that have a choice.
        chooses = len(family.links) > 1 or not any(len(other.links) > 1 for other in families)
        if link is not None and chooses and link not in family.links:
            links, hint = " or ".join(map(repr, family.links)), "" if link in LINKS else suggest(link, family.links)
            raise InputError(f"Family {family.name!r} takes the link {links}, not {link!r}.{hint}")
    if options.Power is not None and not any(isinstance(family, Tweedie) for family in families):
        raise InputError("Power applies to family 'tweedie' only.")


def _shape(options: Options, terms: Terms) -> Shape:
    """Also tells each covariate term where its columns start."""
    width = 0
    for term in terms.on_covariates:
        term.first_column, width = width, width + term.covariates.shape[1]
    return Shape(
        width,
        options.num_lv_c,
        options.unconstrained,
        options.num_RR,
        own_residuals=not options.lvCor,
        random_coefficients=bool(options.randomB),
        quadratic=terms.ordination is not None and bool(options.quadratic),
        row_effect=bool(terms.fixed_rows or terms.random_rows),
    )


def _cells(tables: Tables, community: Community, terms: Terms) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Responses, trials and offsets, for the columns of the predictor."""
    offset, columns = tables.offset, community.species_of_column
    if terms.offset is not None:
        offset = terms.offset[:, None] + (0 if offset is None else offset)
    if offset is not None:
        offset = take_columns(offset, columns)
        if community.column_count > community.species_count:
            offset = np.broadcast_to(offset, (len(offset), community.column_count))
    return community.encode(tables.responses.values), take_columns(tables.trials, columns), offset


def _sides(options: Options, shape: Shape, sites: int, unit: np.ndarray, family_columns: int) -> tuple[Side, Side]:
    """The empty tables of the sites and of the species, each with the unit of its columns."""
    shared_slots = shape.slots if shape.row_effect or options.explained or options.lvCor else 0
    site_units = np.ones(shape.first_slot + shared_slots)
    site_units[len(site_units) - shape.row_effect :] = np.median(unit)
    species_units = np.ones((len(unit), shape.first_family_column + family_columns))
    species_units[:, : shape.covariates + shape.axes] = unit[:, None]
    species_units[:, shape.covariates + shape.axes : shape.first_family_column] = np.sqrt(np.minimum(unit, 1))[:, None]
    return (
        Side(sites, len(site_units), shape.first_slot, site_units),
        Side(len(unit), species_units.shape[1], 0, species_units),
    )


def _problem(options: Options, tables: Tables, community: Community, terms: Terms) -> tuple[FamilyParameters, Problem]:
    shape, n, p = _shape(options, terms), len(tables.responses.sites), community.column_count
    _check_size(options, shape, terms, n, community.species_count)
    y, trials, offset = _cells(tables, community, terms)
    own = np.column_stack([terms.slopes.covariates, np.ones((n, int(options.beta0com)))])
    working = working_fit(community, y, trials, offset, own)
    unit = community.per_column(lambda member: working.spread[member.columns] if member.family.has_units else 1)
    classes = [tables.responses.classes.get(name) for name in tables.responses.species]
    family_parameters = FamilyParameters(community, y, working, tables.dispersion_groups, classes)
    sites, species = _sides(options, shape, n, unit, family_parameters.natural.count)
    assembly = Assembly(shape, Registry(), sites, species, working, unit)
    for each in (*terms.in_order, family_parameters):
        each.register(assembly)
    if terms.fixed_rows is not None:
        for holder in (terms.slopes, terms.community):
            if holder is not None:
                holder.shift = terms.fixed_rows.shift
    axes = terms.ordination.axes if terms.ordination else Axes(np.empty((p, 0), np.intp), np.empty((n, 0)))
    return family_parameters, Problem(
        community,
        np.ascontiguousarray(y.T),
        np.ascontiguousarray(trials.T),
        None if offset is None else np.ascontiguousarray(offset.T),
        working,
        unit,
        np.hstack([term.covariates for term in terms.on_covariates]),
        np.arange(terms.slopes.first_column, shape.covariates),
        terms.slopes.intercept,
        shape,
        sites,
        species,
        family_parameters.natural,
        axes,
        terms.fixed_rows.alias if terms.fixed_rows else None,
        *assembly.registry.finish(),
    )


def _check_size(options: Options, shape: Shape, terms: Terms, n: int, p: int) -> None:
    own = terms.slopes.covariates.shape[1]
    if not shape.covariates:
        raise InputError("formula leaves the species neither an intercept nor a covariate. Use '~ 1', or beta0com.")
    if own >= n:
        raise InputError(f"Each species would have {own} coefficients, but y has only {n} sites. Use fewer covariates.")
    levels = terms.ordination.levels if terms.ordination else None
    units = n if levels is None else levels.structure.size
    most = max(min(p - (shape.residual_axes > 0), n - own - 1, units - 1), 0)
    if shape.axes > most:
        groups = f", {units} groups" * (levels is not None)
        raise InputError(
            f"{shape.axes} axes are more than the data can carry: with {n} sites{groups}, {p} species and "
            f"{own} coefficients for each species, the most is {most}. Lower num_lv, num_lv_c or num_RR."
        )
    if options.method == "LA" and terms.random_slopes and (shape.random_axes or terms.random_rows):
        raise InputError(
            "Method 'LA' cannot cross species' random slopes with random effects of sites. Use 'QVA', 'VA' or 'EVA'."
        )
    layers = len(product_rule(shape.random_axes)[1]) if shape.quadratic else 1
    site_columns, species_columns = shape.first_slot + shape.slots, shape.covariates + shape.first_slot + 3
    blocks = 6 * (n * layers * site_columns**2 + p * species_columns**2)
    require_memory(8 * (n * p * (layers + 1.5) + blocks), "This fit", "Use fewer axes, sites or species.")
