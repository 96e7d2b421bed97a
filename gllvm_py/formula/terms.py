"""From a tree to a list of terms. formulaic does the algebra, on aliases that it cannot misread."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import formulaic

from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.functions import CONSTANTS, check_calls
from gllvm_py.formula.syntax import DOT, Call, Constant, Name, Node, deparse, parse, walk

Term = tuple[Node, ...]
_MOST_PRODUCTS = 20_000


@dataclass(frozen=True)
class Terms:
    """A bar-free formula, multiplied out. Terms come in R's order, and so do the variables within each."""

    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...]
    variables: tuple[Node, ...]
    mentioned: tuple[str, ...]  # every column named, also those that are subtracted


@contextmanager
def blaming(argument: str, text: object) -> Iterator[None]:
    """Start the message of any FormulaError with the argument and its formula."""
    if not isinstance(text, str):
        raise FormulaError(f"{argument} must be a formula in a string, such as '~ a + b', not {type(text).__name__}.")
    try:
        yield
    except FormulaError as error:
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        raise FormulaError(f"In {argument}={shown!r}: {error}") from None


@lru_cache(maxsize=256)
def expand(text: str, columns: tuple[str, ...]) -> Terms:
    """Multiply out a bar-free formula, in which "." stands for `columns`."""
    translator = _Translator(columns)
    algebra, _ = translator.translate(parse(text), sign=1)
    variables = list(translator.aliases)
    numbers = sorted(_multiplied(algebra), key=len)
    used = sorted({number for term in numbers for number in term})
    return Terms(
        terms=tuple(tuple(variables[number] for number in term) for term in numbers),
        intercept=translator.intercept,
        offsets=tuple(dict.fromkeys(translator.offsets)),
        variables=tuple(variables[number] for number in used),
        mentioned=column_names(*variables, *translator.offsets),
    )


def _multiplied(algebra: str) -> list[list[int]]:
    """The terms of a formula over the aliases v0, v1, ..., each as its sorted alias numbers."""
    terms = formulaic.SimpleFormula.from_spec(f"0 + {algebra}", ordering="none")
    return [sorted(int(factor.expr[1:]) for factor in term.factors) for term in terms]


def column_names(*nodes: Node) -> tuple[str, ...]:
    """The columns that these variables read."""
    names = (
        part.name
        for node in nodes
        for part in walk(node)
        if isinstance(part, Name) and (part is node or part.name not in CONSTANTS)
    )
    return tuple(dict.fromkeys(names))


class _Translator:
    """Writes a tree in formulaic's syntax, setting the intercept and offsets aside."""

    NOTHING = ("(none - none)", 0)

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.aliases: dict[Node, str] = {}
        self.offsets: list[Node] = []
        self.intercept = True

    def translate(self, node: Node, sign: int = 0) -> tuple[str, int]:
        """The text, and a bound on the products that it takes. `sign` is 0 inside an interaction."""
        match node:
            case Constant(float(value)) if sign and value in (0, 1):
                self.intercept = (value == 1) == (sign > 0)
                return self.NOTHING
            case Call("offset", (inner,), ()) if sign > 0:
                check_calls(inner)
                self.offsets.append(inner)
                return self.NOTHING
            case Call("(", (inner,)):
                return self.translate(inner, sign)
            case Call("."):
                return self.sum(tuple(map(Name, self.columns)), sign)
            case Call("+", members):
                return self.sum(members, sign)
            case Call("-"):
                return self.sum((node,), sign)
            case Call(":" | "*" | "/" | "%in%" | "^"):
                text, size = self.product(node)
                if size > _MOST_PRODUCTS:
                    raise FormulaError(f"{deparse(node)} has too many interactions. Name the ones that you need.")
                return f"({text})", size
        return self.alias(node), 1

    def sum(self, members: tuple[Node, ...], sign: int) -> tuple[str, int]:
        pieces: list[str] = []
        total = 0
        for member in members:
            match member:
                case Call("-", (inner,)):
                    subtracted, (text, size) = True, self.translate(inner, -sign)
                case _:
                    subtracted, (text, size) = False, self.translate(member, sign)
            if size and (pieces or not subtracted):
                pieces.append(f"{'-' if subtracted else '+'} {text}")
                total += size
        return (f"({' '.join(pieces)[2:]})", total) if pieces else self.NOTHING

    def operand(self, node: Node) -> tuple[str, int]:
        """One side of a product, with its exact number of terms."""
        text, size = self.translate(node)
        size = size if text.isalnum() else len(_multiplied(text))
        return (text, size) if size else self.NOTHING

    def product(self, node: Call) -> tuple[str, int]:
        left, left_size = self.operand(node.arguments[0])
        if node.function == "^":
            match node.arguments[1]:
                case Constant(float(power)) if power.is_integer() and power >= 1:
                    degree = max(1, min(int(power), left_size))
                    return f"{left} ** {degree}", left_size**degree
            raise FormulaError(f"the power in {deparse(node)} must be a whole number. For arithmetic, use I().")
        right, right_size = self.operand(node.arguments[1])
        if not left_size or not right_size:
            return (left if left_size else right, left_size + right_size) if node.function == "*" else self.NOTHING
        if node.function == "%in%":  # R crosses with all the variables on the right, and adds no main effect
            numbers = {number for term in _multiplied(right) for number in term}
            return ":".join((left, *(f"v{number}" for number in numbers))), left_size
        return f"{left} {node.function} {right}", left_size * right_size + (node.function != ":") * (
            left_size + right_size
        )

    def alias(self, node: Node) -> str:
        match node:
            case Call("|" | "||"):
                raise FormulaError(f"a random term such as ({deparse(node)}) cannot stand here.")
            case Call("offset"):
                raise FormulaError("offset() takes one argument, and can only be added to the other terms.")
            case Constant():
                raise FormulaError(f"{deparse(node)} is not a term. Put arithmetic in I(), and a name in backticks.")
        if DOT in walk(node):
            raise FormulaError(f"'.' cannot stand inside {deparse(node)}.")
        check_calls(node)
        return self.aliases.setdefault(node, f"v{len(self.aliases)}")
