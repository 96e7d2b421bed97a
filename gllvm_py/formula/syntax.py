"""R's expression syntax: text to a tree, and back. Nothing here is ever handed to Python's eval."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from gllvm_py.data.labels import clean_text, label_key
from gllvm_py.exceptions import FormulaError


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float | str | bool


@dataclass(frozen=True)
class Call:
    """A function or an operator. A sum is one call of "+", whose subtracted members are calls of "-"."""

    function: str
    arguments: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()


Node = Name | Constant | Call
DOT = Call(".")
QUOTING_HINT = "Put a column name that has spaces or signs in backticks, as in `Height (m)`."

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?) | (?P<name>{_NAME})
    | (?P<quoted>`(?:[^`\\]|\\.)*`) | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<sign>\*\*|\|\||%in%|%%|[<>=!]=|\S)""",
    re.VERBOSE | re.DOTALL,
)
_LOGICAL = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_BINDING = {"|": 1, "||": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%in%": 7, "%%": 7, ":": 8, "^": 10}
_BINDING |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 4)
_PREFIX_BINDING = {"!": 3, "-": 9, "+": 9}
_DEEPEST = 100


def parse(text: str) -> Node:
    """The tree of a formula's right-hand side. A leading "~" or "y ~" is dropped."""
    parser = _Parser(text)
    signs = [token.group() for token in parser.tokens[:2]]
    if signs[:1] == ["~"] or (signs[1:] == ["~"] and parser.tokens[0].lastgroup == "name"):
        parser.position = signs.index("~") + 1
    tree = parser.expression(0)
    if parser.peek():
        parser.fail()
    return tree


class _Parser:
    """Precedence climbing, with R's table of precedence."""

    def __init__(self, text: str) -> None:
        self.tokens = list(_TOKEN.finditer(clean_text(text)))
        self.position = self.depth = 0

    def peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        token = self.tokens[position].group() if position < len(self.tokens) else ""
        return "^" if token == "**" else token

    def accept(self, sign: str) -> bool:
        found = self.peek() == sign
        self.position += found
        return found

    def fail(self) -> NoReturn:
        if not self.peek():
            raise FormulaError("it ends too soon. Is a term or a closing bracket missing?")
        token = self.tokens[self.position]
        raise FormulaError(f"unexpected {token.group()!r} at character {token.start() + 1}. {QUOTING_HINT}")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise FormulaError(f"it is nested more than {_DEEPEST} deep.")

    def expression(self, floor: int) -> Node:
        depth = self.depth
        self.descend()
        left = self.operand()
        while (binding := _BINDING.get(sign := self.peek(), 0)) > floor:
            self.descend()
            if sign in ("+", "-"):
                left = self.sum(left)
            else:
                self.position += 1
                left = Call(sign, (left, self.expression(binding - (sign == "^"))))
        self.depth = depth
        return left

    def sum(self, first: Node) -> Node:
        members = [first]
        while (sign := self.peek()) in ("+", "-"):
            self.position += 1
            member = self.expression(_BINDING["+"])
            members.append(Call("-", (member,)) if sign == "-" else member)
        return Call("+", tuple(members))

    def operand(self) -> Node:
        token = self.peek()
        kind = self.tokens[self.position].lastgroup if token else "sign"
        if kind == "sign" and token not in ("(", "[", *_PREFIX_BINDING):
            self.fail()
        self.position += 1
        if kind == "number":
            return Constant(float(token.rstrip("L")))
        if kind in ("quoted", "text"):
            content = re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL)
            return Name(clean_text(content)) if kind == "quoted" else Constant(content)
        if kind == "name":
            return self.call(token, ")") if self.accept("(") else _word(token)
        if token in _PREFIX_BINDING:
            inner = self.expression(_PREFIX_BINDING[token])
            return inner if token == "+" else Call(token, (inner,))
        if token == "[":
            return self.call("c", "]")
        inner = self.expression(0)
        return Call("(", (inner,)) if self.accept(")") else self.fail()

    def call(self, function: str, closing: str) -> Node:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self.accept(closing):
            if (arguments or keywords) and not self.accept(","):
                self.fail()
            if self.peek(1) == "=":
                keyword = self.peek()
                self.position += 2
                value = self.expression(0)
                # T and F are logical only here: elsewhere they are likelier to be columns
                keywords.append((keyword, Constant(value == Name("T")) if value in (Name("T"), Name("F")) else value))
            else:
                arguments.append(self.expression(0))
        match function, arguments:
            case "Q", [Constant(str(name))]:
                return Name(clean_text(name))
        return Call(function, tuple(arguments), tuple(keywords))


def _word(token: str) -> Node:
    if token in _LOGICAL:
        return Constant(_LOGICAL[token])
    return DOT if token == "." else Name(token)


def quote(name: str) -> str:
    """A column name as a formula spells it."""
    if re.fullmatch(_NAME, name) and _word(name) == Name(name):
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def deparse(node: Node) -> str:
    """The text of a tree, spaced as R would print it."""
    match node:
        case Name(name):
            return quote(name)
        case Constant(str(text)):
            return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
        case Constant(value):
            return label_key(value)
        case Call("."):
            return "."
        case Call("+", (first, *rest)):
            return deparse(first) + "".join(map(_signed, rest))
        case Call("(", (inner,)):
            return f"({deparse(inner)})"
        case Call("-" | "!" as sign, (inner,)):
            return sign + deparse(inner)
        case Call(sign, (left, right)) if sign in _BINDING:
            return (sign if sign in ("^", ":", "/", "%%") else f" {sign} ").join((deparse(left), deparse(right)))
    parts = [*map(deparse, node.arguments), *(f"{keyword} = {deparse(value)}" for keyword, value in node.keywords)]
    return f"{node.function}({', '.join(parts)})"


def _signed(member: Node) -> str:
    match member:
        case Call("-", (inner,)):
            return f" - {deparse(inner)}"
    return f" + {deparse(member)}"


def label(node: Node) -> str:
    """How a variable is named in results: a bare column goes without its backticks."""
    return node.name if isinstance(node, Name) else deparse(node)


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for child in (*node.arguments, *(value for _, value in node.keywords)):
            yield from walk(child)
