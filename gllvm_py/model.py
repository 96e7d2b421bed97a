"""The function that fits a model."""

from typing import Any

from gllvm_py.results import GLLVMResults
from gllvm_py.results.gllvm_results import from_arguments


def gllvm(
    y: Any = None,
    X: Any = None,
    TR: Any = None,
    *,
    family: Any,
    formula: str | None = None,
    num_lv: int | None = None,
    data: Any = None,
    site: str | None = None,
    species: str | None = None,
    response: str | None = None,
    blanks: str | None = None,
    offset: Any = None,
    Ntrials: Any = 1,
    studyDesign: Any = None,
    missing: str = "raise",
    link: str | None = None,
    Power: float | None = None,
    disp_formula: Any = None,
    zeta_struc: str = "species",
    zetacutoff: tuple[float, float] | None = None,
    randomX: str | None = None,
    beta0com: bool = False,
    colMat: Any = None,
    colMat_rho_struct: str = "single",
    num_lv_c: int = 0,
    num_RR: int = 0,
    lv_formula: str | None = None,
    randomB: str | bool | None = False,
    quadratic: bool | str = False,
    lvCor: str | None = None,
    distLV: Any = None,
    corWithinLV: bool = False,
    row_eff: str | bool | None = None,
    dist: Any = None,
    corWithin: bool = False,
    MaternKappa: float = 1.5,
    method: str = "QVA",
    penalty: Any = "auto",
    n_init: int | None = None,
    starting_val: str = "res",
    start_fit: GLLVMResults | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    maxiter: int = 2000,
    tol: float = 1e-6,
    progress: bool | None = None,
    **unknown: Any,
) -> GLLVMResults:
    """Fit a generalized linear latent variable model to a table of sites by species.

    Parameters
    ----------
    y : DataFrame, array or sparse matrix
        Sites by species. Missing cells are skipped. Other tables are joined to it by label.
    X : DataFrame, optional
        Site variables.
    TR : DataFrame, optional
        Species' traits. With them, the terms of `formula` are shared by all species (a fourth-corner model), and
        measured covariates and traits are standardised.
    family : str, list or mapping
        "poisson", "negative.binomial", "negative.binomial1", "ZIP", "ZINB", "binomial", "ZIB", "ZNIB",
        "beta.binomial", "ordinal", "gaussian", "gamma", "exponential", "tweedie", "beta", "betaH" or
        "orderedBeta"; or one of them for each species.
    formula : str, optional
        Covariates with a slope for each species, in R's syntax; ``(0 + a + b|1)`` makes slopes random. By default,
        every column of `X` that no other formula uses.
    num_lv : int, optional
        Unconstrained latent variables: 2, or 0 if there are constrained or concurrent axes.
    data : DataFrame, optional
        A long table in place of `y`, which may also hold the variables that formulas name.
    site, species, response : str, optional
        The columns of `data` that hold each.
    blanks : {"missing", "zero"}, optional
        What empty cells, and pairs absent from `data`, mean. Needed only where they look like zeros.
    offset : number, vector or table, optional
        Added to the linear predictor, per site or per cell.
    Ntrials : int, vector or table
        Trials of binomial kinds of response, per species or per cell.
    studyDesign : DataFrame, optional
        Site variables for `row_eff` and `lvCor`, which look in `X` too.
    missing : {"raise", "drop"}
        What to do with sites that lack a covariate.
    link : {"probit", "logit", "cloglog"}, optional
        For bounded responses; "probit" by default. Others have the log link, and "gaussian" the identity.
    Power : float, optional
        Tweedie's power, between 1 and 2; estimated unless given.
    disp_formula : list, mapping or str, optional
        A group for each species, within which dispersion and inflation are shared; or a formula in the columns
        of `TR`. "~ 1" shares them among all species.
    zeta_struc : {"species", "common"}
        Whether each species has its own cut-offs, for "ordinal" and for the lower one of "orderedBeta".
    zetacutoff : pair of float, optional
        For "orderedBeta": a shift of the lower cut-off's start, and where the upper one is held if no response
        is exactly 1. By default (0, 20).
    randomX : str, optional
        Covariates with correlated random slopes, as a formula.
    beta0com : bool
        One intercept for all species.
    colMat : str, path or DataFrame, optional
        A phylogeny for the random slopes: a tree in Newick format, or a labelled covariance matrix.
    colMat_rho_struct : {"single", "term"}
        One phylogenetic signal, or one for each covariate.
    num_lv_c, num_RR : int
        Concurrent axes (covariates plus a residual) and constrained axes (covariates alone).
    lv_formula : str, optional
        The covariates of those axes. By default, every column of `X` that no other formula uses. With
        `randomB`, ``(0 + a + b|1)`` correlates their coefficients.
    randomB : {False, "LV", "P", "single", "iid"}
        Random canonical coefficients, with a variance for each axis, for each covariate, one in all, or of one.
    quadratic : {False, True, "LV"}
        Unimodal responses to the axes, with a tolerance for each species or one for each axis.
    lvCor : str, optional
        Latent variables shared by groups or correlated between them: "~ (1|g)", "~ corAR1(1|year)",
        "~ corExp(1|plot)", and likewise corMatern, corCS and propto.
    distLV, dist : DataFrame, optional
        Coordinates for `lvCor` and for `row_eff`, labelled by level or by site; for propto, the matrix. Several
        terms take a list, or a mapping from grouping column to table.
    corWithinLV, corWithin : bool
        Correlate the sites within each group, rather than the groups.
    row_eff : str, optional
        Effects of sites on all species alike: "fixed", "random", or a formula such as "~ (1|SITE/TRANSECT) + YEAR".
    MaternKappa : float
        The smoothness of corMatern.
    method : {"QVA", "VA", "EVA", "LA"}
        The variational bound with exact expectations, R's closed-form bounds, the extended variational
        approximation, or Laplace's.
    penalty : "auto", None, float or dict
        Normal priors. "auto" puts a weak one on the loadings of bounded responses under QVA. A number is the
        prior SD of all loadings. ``{"slopes": 2.5}`` adds one on slopes of standardised covariates.
        Under QVA, any but None also penalises ZIP and ZINB means above ten times a species' largest count.
    n_init : int, optional
        The number of starts. By default, as many as it takes for starts to agree, at most 24.
    starting_val : {"res", "random"}
        The first start: from the residuals' leading axes, or random.
    start_fit : GLLVMResults, optional
        A fit to the same sites, whose estimates make the first start.
    seed : int
        For random starts and for `resid`. The default gives the same fit every time.
    n_jobs : int, optional
        Threads; all cores by default. The fit does not depend on it.
    maxiter : int
        The most evaluations of the objective in one start.
    tol : float
        Stop when curvature predicts a rise of less than half this.
    progress : bool, optional
        Show a progress bar. By default, only once a fit has taken three seconds.

    Returns
    -------
    GLLVMResults

    Examples
    --------
    >>> from gllvm_py import datasets, gllvm
    >>> mite = datasets.load_mite()
    >>> fit = gllvm(mite.Y, mite.X, formula="~ WatrCont", family="negative.binomial", num_lv=2)
    >>> fit.getLV().shape
    (70, 2)
    """
    return from_arguments({name: value for name, value in locals().items() if name != "unknown"} | unknown)
