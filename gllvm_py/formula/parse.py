"""A mixed formula, split into its fixed part and its bar terms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from gllvm_py.data.labels import label_key, suggest
from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.syntax import DOT, Call, Constant, Name, Node, deparse, parse, quote, walk
from gllvm_py.formula.terms import blaming, column_names, expand

STRUCTURES = ("corAR1", "corCS", "corExp", "corMatern", "propto")
_NOT_STRUCTURES = ("I", "ifelse", "-", ":", "*", "/")  # in these a bar is a logical "or"


@dataclass(frozen=True)
class BarTerm:
    """One random term, such as ``(0 + x|site)`` or ``corAR1(1|year)``.

    Attributes
    ----------
    label : str
        The term as an R user would write it.
    effects : str
        The formula left of the bar.
    groups : tuple of str
        The columns whose interaction is the grouping; empty for ``|1``.
    correlated : bool
        False for ``||`` and ``diag()``.
    structure : str or None
        The correlation structure over the groups.
    matrix_name : str or None
        The second argument of ``propto``.
    """

    label: str
    effects: str
    groups: tuple[str, ...]
    correlated: bool = True
    structure: str | None = None
    matrix_name: str | None = None


@dataclass(frozen=True)
class Formula:
    """A parsed formula.

    Attributes
    ----------
    fixed : str
        The fixed part, "1" if there is none.
    bars : tuple of BarTerm
    uses_dot : bool
        Whether "." stands for columns that `variables` cannot list.
    """

    fixed: str
    bars: tuple[BarTerm, ...]
    uses_dot: bool

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that the formula names and uses."""
        return self.variables_given(())

    def variables_given(self, columns: Iterable[str]) -> tuple[str, ...]:
        """The columns that the formula uses when "." stands for `columns`."""
        dot = tuple(columns) if self.uses_dot else ()
        parts = [expand(text, dot) for text in (self.fixed, *(bar.effects for bar in self.bars))]
        names = column_names(*(node for part in parts for node in (*part.variables, *part.offsets)))
        return tuple(dict.fromkeys((*names, *(group for bar in self.bars for group in bar.groups))))


def parse_formula(text: str, *, argument: str = "formula") -> Formula:
    """Parse a formula in R's syntax, with or without its leading tilde.

    Parameters
    ----------
    text : str
    argument : str
        The keyword that the user gave it under, for messages.

    Returns
    -------
    Formula
    """
    with blaming(argument, text):
        return _split(text)


def all_columns_formula(columns: Iterable[str]) -> str:
    """Return the formula with a main effect of every column."""
    return "~ " + (" + ".join(quote(label_key(column)) for column in columns) or "1")


def updated_formula(text: str, old: Callable[[], str], *, argument: str) -> str:
    """Return `text` with "." standing for the formula `old()`, as in R's update()."""
    with blaming(argument, text):
        tree = parse(text)
    if DOT not in walk(tree):
        return text
    before, members = parse(old()), list[Node]()
    for member in _members(tree):
        match member:
            case Call("."):
                # In brackets, what the old formula subtracts is not also taken from the terms before it.
                bars = [each for each in _members(before) if _bar_terms(each)]
                fixed = tuple(each for each in _members(before) if each not in bars)
                subtracts = members and any(isinstance(each, Call) and each.function == "-" for each in fixed)
                members += [Call("(", (Call("+", fixed),)), *bars] if subtracts else _members(before)
            case Call("-", (dropped,)) if dropped in members:
                members = [each for each in members if each != dropped]
                # What is left may still hold the term, as a*b holds b.
                if any(isinstance(each, Call) and not _bar_terms(each) for each in members) and not _bar_terms(dropped):
                    members.append(member)
            case _:
                members.append(_replace_dot(member, Call("(", (before,))))
    return f"~ {_join(members)}"


def _members(tree: Node) -> tuple[Node, ...]:
    return tree.arguments if isinstance(tree, Call) and tree.function == "+" else (tree,)


def _replace_dot(node: Node, by: Node) -> Node:
    if node == DOT or not isinstance(node, Call):
        return by if node == DOT else node
    return replace(node, arguments=tuple(_replace_dot(each, by) for each in node.arguments))


@lru_cache(maxsize=256)
def _split(text: str) -> Formula:
    tree = parse(text)
    if _is_bar(tree):
        raise FormulaError("a random term needs brackets round it, as in 'x + (1|site)'.")
    fixed: list[Node] = []
    bars: list[BarTerm] = []
    for member in _members(tree):
        found = _bar_terms(member)
        bars += found
        fixed += [] if found else [member]
    formula = Formula(_join(fixed), tuple(dict.fromkeys(bars)), DOT in walk(tree))
    formula.variables_given(())  # expands every part, so that any fault shows now
    return formula


def _join(members: list[Node]) -> str:
    """The sum of the members. Starting it with 1 keeps a leading "- a:b" from being read as "(-a):b"."""
    match members:
        case [] | [Call("-", (Call(),)), *_]:
            members = [Constant(1.0), *members]
    return deparse(Call("+", tuple(members)))


def _is_bar(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("|", "||")


def _bar_terms(node: Node) -> list[BarTerm]:
    """The random terms that one member of a sum stands for; none if it is fixed."""
    match node:
        case Call("(", (Call("(" | "diag") as inner,)):
            return _bar_terms(inner)
        case Call(wrapper, (Call("|" | "||" as bar, (effects, grouping)), *rest), keywords) if (
            wrapper not in _NOT_STRUCTURES
        ):
            matrix = _matrix_name(wrapper, [*rest, *(value for _, value in keywords)])
        case _:
            return []
    left, terms = deparse(effects), []
    if not expand(left, ("any",)).terms and not expand(left, ()).intercept:
        raise FormulaError(f"{deparse(node)} has no effects left of its bar.")
    structure = wrapper if wrapper in STRUCTURES else None
    for groups in _groupings(grouping):
        if structure and not groups:
            raise FormulaError(f"{wrapper}() needs a grouping column right of its bar.")
        inside = f"{left}{bar}{':'.join(map(quote, groups)) or 1}{f', {quote(matrix)}' if matrix else ''}"
        label = f"{wrapper.strip('(')}({inside})"
        terms.append(BarTerm(label, left, groups, bar == "|" and wrapper != "diag", structure, matrix))
    return terms


def _matrix_name(wrapper: str, rest: list[Node]) -> str | None:
    if wrapper not in ("(", "diag", *STRUCTURES):
        known = ("diag", *STRUCTURES)
        raise FormulaError(f"{wrapper}() is not one of the structures {', '.join(known)}.{suggest(wrapper, known)}")
    match wrapper, rest:
        case "propto", [Name(name) | Constant(str(name))]:
            return name
        case "propto", _:
            raise FormulaError("propto() takes a bar term and the name of a matrix, as in propto(1|site, K).")
    if rest:
        raise FormulaError(f"{wrapper}() takes a bar term and nothing else.")
    return None


def _groupings(node: Node) -> list[tuple[str, ...]]:
    match node:
        case Constant(1.0):
            return [()]
        case Name(name):
            return [(name,)]
        case Call("(" | "factor" | "as.factor" | "C", (inner,), ()):
            return _groupings(inner)
        case Call(":" | "/" as sign, (left, right)):
            outer = _groupings(left)
            if sign == "/":
                return outer + [tuple(dict.fromkeys(outer[-1] + inner)) for inner in _groupings(right)]
            return [tuple(dict.fromkeys(first + second)) for first in outer for second in _groupings(right)]
    raise FormulaError(f"{deparse(node)} is not a grouping. Right of a bar stands a column, a:b, a/b or 1.")
