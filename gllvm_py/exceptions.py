"""The errors and warnings that gllvm_py raises."""


class GllvmError(Exception):
    """Root of every error that the package raises on purpose."""


class InputError(GllvmError, ValueError):
    """An argument or a table cannot be used as given."""


class FormulaError(InputError):
    """A formula cannot be parsed or evaluated."""


class TooLargeError(GllvmError, MemoryError):
    """The work asked for would not fit in memory or would not finish."""


class GllvmWarning(UserWarning):
    """Root of the package's warnings."""


class DataWarning(GllvmWarning):
    """Part of the data was set aside, or cannot inform a parameter."""


class ConvergenceWarning(GllvmWarning):
    """A fit did not reach a maximum."""
