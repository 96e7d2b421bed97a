"""The arguments of `gllvm`, checked as far as they can be without the data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from gllvm_py._fit.quadrature import NODES_PER_AXIS
from gllvm_py.data.arguments import choose, refuse_keywords, whole_number
from gllvm_py.exceptions import InputError
from gllvm_py.formula import parse_formula

METHODS = ("QVA", "VA", "EVA", "LA")
FORMULAS = ("formula", "lv_formula", "randomX", "row_eff", "lvCor")
ROW_WORDS = ("fixed", "random")
OWN_OPTIMISER = "there is one optimiser, which adapts to the model; maxiter and tol are its only settings"
FULL_COVARIANCE = "variational covariances are always full, at little cost"
NOT_NEEDED = {
    "optimizer": OWN_OPTIMISER,
    "optim_method": OWN_OPTIMISER,
    "control": "its entries are keywords of their own (maxiter, tol)",
    "control_start": "its entries are keywords of their own (n_init, starting_val, start_fit)",
    "control_va": FULL_COVARIANCE,
    "setMap": "parameters that the data cannot estimate are held fixed automatically",
    "Lambda_struc": FULL_COVARIANCE,
    "Ab_struct": FULL_COVARIANCE,
    "Ab_struct_rank": FULL_COVARIANCE,
    "Ar_struc": FULL_COVARIANCE,
    "nn_colMat": "the phylogenetic prior is exact, at a cost linear in species",
    "colMat_approx": "the phylogenetic prior is exact, at a cost linear in species",
    "sd_errors": "standard errors are computed when first used",
    "jitter_var": "starts differ by themselves; n_init sets their number",
    "scale_X": "covariates are rescaled internally, and standardised in models with traits",
}
RENAMED = {"max_iter": "maxiter", "maxit": "maxiter", "reltol": "tol", "trace": "progress", "Y": "y"}


@dataclass(frozen=True)
class Options:
    """See `gllvm` for the meaning of each."""

    y: Any
    X: Any
    TR: Any
    family: Any
    data: Any
    site: str | None
    species: str | None
    response: str | None
    blanks: str | None
    offset: Any
    Ntrials: Any
    studyDesign: Any
    missing: str
    link: str | None
    Power: float | None
    disp_formula: Any
    zeta_struc: str
    zetacutoff: Any
    formula: str | None
    randomX: str | None
    beta0com: bool
    colMat: Any
    colMat_rho_struct: str
    num_lv: int | None
    num_lv_c: int
    num_RR: int
    lv_formula: str | None
    randomB: str | bool | None
    quadratic: bool | str
    lvCor: str | None
    distLV: Any
    corWithinLV: bool
    row_eff: str | bool | None
    dist: Any
    corWithin: bool
    MaternKappa: float
    method: str
    penalty: Any
    n_init: int | None
    starting_val: str
    seed: int
    n_jobs: int | None
    maxiter: int
    tol: float
    progress: bool | None

    def __post_init__(self) -> None:
        choose("method", self.method, METHODS)
        choose("missing", self.missing, ("raise", "drop"))
        choose("zeta_struc", self.zeta_struc, ("species", "common"))
        choose("colMat_rho_struct", self.colMat_rho_struct, ("single", "term"))
        choose("starting_val", self.starting_val, ("res", "random"))
        choose("randomB", False if self.randomB is None else self.randomB, (False, "LV", "P", "single", "iid"))
        choose("quadratic", self.quadratic, (False, True, "LV"))
        for name in ("beta0com", "corWithin", "corWithinLV"):
            choose(name, getattr(self, name), (False, True))
        for name, least in (("num_lv", 0), ("num_lv_c", 0), ("num_RR", 0), ("n_init", 1), ("seed", 0), ("maxiter", 1)):
            if getattr(self, name) is not None or name not in ("num_lv", "n_init"):
                whole_number(name, getattr(self, name), least)
        for name in ("tol", "MaternKappa"):
            if not (isinstance(value := getattr(self, name), Real) and 0 < value < 50):  # type: ignore[operator]
                raise InputError(f"{name} must be a positive number under 50, not {value!r}.")
        if self.Power is not None and not (isinstance(self.Power, Real) and 1.001 <= self.Power <= 1.999):
            raise InputError(
                f"Power must lie between 1.001 and 1.999, or be None to estimate it; it is {self.Power!r}."
            )
        if not isinstance(self.link, str | None):
            raise InputError(f"link must be one name, which serves every family that has a choice, not {self.link!r}.")
        self._check_formulas()
        self._check_ordination()

    @property
    def unconstrained(self) -> int:
        return (0 if self.explained else 2) if self.num_lv is None else int(self.num_lv)

    @property
    def explained(self) -> int:
        return self.num_lv_c + self.num_RR

    def variables(self, arguments: Iterable[str] = FORMULAS, columns: Iterable[str] = ()) -> list[str]:
        """The columns that these formulas use, when "." stands for `columns`."""
        texts = {name: text for name in arguments if (text := getattr(self, name)) and text not in ROW_WORDS}
        formulas = [parse_formula(text, argument=name) for name, text in texts.items()]
        return [name for formula in formulas for name in formula.variables_given(columns)]

    def _check_formulas(self) -> None:
        for name in ("formula", "lv_formula", "randomX", "lvCor"):
            if not isinstance(text := getattr(self, name), str | None):
                raise InputError(f"{name} must be a formula in a string, such as '~ a + b', not {text!r}.")
        rows = self.row_eff
        if rows is None or rows is False:
            return
        # A bare word may be a column, but not one that only differs from these in case.
        if not isinstance(rows, str) or (rows not in ROW_WORDS and rows.strip().lower() in ROW_WORDS):
            raise InputError(f"row_eff must be 'fixed', 'random' or a formula such as '~ (1|site)', not {rows!r}.")

    def _check_ordination(self) -> None:
        for name in ("lv_formula", "randomB"):
            if getattr(self, name) and not self.explained:
                raise InputError(f"{name} applies to constrained or concurrent axes: set num_RR or num_lv_c.")
        residual = self.unconstrained + self.num_lv_c
        if self.lvCor and not residual:
            raise InputError("lvCor correlates latent variables, and there are none: set num_lv or num_lv_c.")
        random_axes = residual + (self.num_RR if self.randomB else 0)
        if self.quadratic and random_axes and self.method in ("EVA", "LA"):
            raise InputError(f"Quadratic responses to random axes need method 'QVA' or 'VA', not {self.method!r}.")
        if self.quadratic and random_axes > max(NODES_PER_AXIS):
            raise InputError(
                f"A quadratic model can have at most {max(NODES_PER_AXIS)} random axes, not {random_axes}."
            )

    def as_dict(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def refuse_unknown(keywords: Mapping[str, Any]) -> None:
    """Explain the first keyword that `gllvm` does not have."""
    known = [each.name for each in fields(Options)] + ["start_fit"]
    for name in keywords:
        if reason := NOT_NEEDED.get(name.replace(".", "_")):
            raise InputError(f"{name} is not needed in gllvm_py: {reason}.")
    refuse_keywords("gllvm", keywords, known, RENAMED)
