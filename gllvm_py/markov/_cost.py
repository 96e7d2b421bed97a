"""Choosing between exact and approximate methods, by nominal seconds on one core."""

from gllvm_py.exceptions import TooLargeError

AUTOMATIC_SECONDS = 30.0
MOST_SECONDS = 3600.0
MOST_BYTES = 4e9
UNITS = (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60))


def require_affordable(task: str, advice: str, seconds: float, memory: float = 0.0) -> None:
    """Refuse work past the limits, with its cost."""
    if seconds > MOST_SECONDS:
        unit, length = next((unit for unit in UNITS if seconds >= 2 * unit[1]), UNITS[-1])
        raise TooLargeError(f"{task} would take about {seconds / length:.3g} {unit}; the limit is one hour. {advice}")
    if memory > MOST_BYTES:
        raise TooLargeError(f"{task} would need {memory / 1e9:.3g} GB; the limit is {MOST_BYTES / 1e9:g} GB. {advice}")


def use_exact(method: str, seconds: float, task: str, alternative: str) -> bool:
    """Whether `method`, which is "auto", "exact" or `alternative`, comes to the exact one."""
    if method == "exact":
        require_affordable(task, f"Use method={alternative!r}, or fewer species: each one doubles the cost.", seconds)
    return method == "exact" or (method == "auto" and seconds <= AUTOMATIC_SECONDS)
