"""A report of facts, tables and notes that renders as text, HTML or LaTeX."""

import html
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

MIN_WIDTH = 78
SMALLEST_PVALUE = 1e-4
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a row's closing \\, LaTeX would read a leading [ or * as an argument.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class _Block:
    """One table, already turned into strings."""

    rows: list[list[str]]
    aligns: str
    title: str = ""
    has_header: bool = False
    footer: str = ""

    def simple_table(self, escape: Callable[[str], str], header_tags: bool = False) -> Any:
        from statsmodels.iolib.table import SimpleTable

        rows = [[escape(cell) for cell in row] for row in self.rows]
        if self.has_header and header_tags:
            return SimpleTable(rows[1:], headers=rows[0], title=escape(self.title))
        # As a data row, the header keeps the alignment of its column. statsmodels' own escaping is partial.
        table = SimpleTable(rows, data_aligns=self.aligns, replacements={})
        if self.has_header:
            table[0].dec_below = "header_dec_below"
        return table


class Summary:
    """The printable report of a fit.

    Attributes
    ----------
    facts : dict
        The named values at its head.
    tables : dict of DataFrame
        Every table by its title, with all its rows.
    notes : list of str
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self.facts: dict[str, Any] = {}
        self.tables: dict[str, pd.DataFrame] = {}
        self.notes: list[str] = []
        self._blocks: list[_Block] = []

    def add_facts(self, facts: Mapping[str, Any]) -> None:
        """Add named values: short ones side by side, long ones on a line of their own."""
        self.facts.update(facts)
        pairs = [[f"{name}:", _cell(value)] for name, value in facts.items()]
        long = [pair for pair in pairs if len("".join(pair)) > MIN_WIDTH // 2]
        short = [pair for pair in pairs if pair not in long]
        if long:
            self._blocks.append(_Block(long, "ll"))
        if short:
            half = (len(short) + 1) // 2
            rows = [left + right for left, right in zip(short[:half], [*short[half:], ["", ""]], strict=False)]
            self._blocks.append(_Block(rows, "llll"))

    def add_table(self, title: str, table: pd.DataFrame, max_rows: int | None = 40) -> None:
        """Add a table, of which the first `max_rows` rows are shown (None shows all)."""
        self.tables[title] = table
        shown = table.iloc[:max_rows]
        labelled = not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
        levels = [shown.index.get_level_values(level) for level in range(shown.index.nlevels)] if labelled else []
        columns = [[_cell(level.name), *map(_label, level)] for level in levels]
        columns += [[_label(name), *_column(name, values)] for name, values in shown.items()]
        aligns = "l" * len(levels) + "".join("r" if pd.api.types.is_numeric_dtype(t) else "l" for t in shown.dtypes)
        hidden = len(table) - len(shown)
        footer = f"{hidden:,} of {len(table):,} rows are hidden; .tables holds them all." if hidden else ""
        self._blocks.append(_Block([list(row) for row in zip(*columns, strict=True)], aligns, title, True, footer))

    def add_note(self, text: str) -> None:
        """Add a paragraph below the tables."""
        self.notes.append(text)

    def as_text(self) -> str:
        """The report as plain text."""
        layout = {"colsep": "  ", "table_dec_above": None, "table_dec_below": None}
        bodies = [block.simple_table(str).as_text(**layout).splitlines() for block in self._blocks]
        width = max([MIN_WIDTH, *(len(line.rstrip()) for body in bodies for line in body)])
        lines = [self.title, "=" * width]
        for block, body in zip(self._blocks, bodies, strict=True):
            lines += ["", block.title] if block.title else []
            lines += [line.rstrip() for line in body]
            lines += textwrap.wrap(block.footer, width)
        lines.append("=" * width)
        return "\n".join(lines + [textwrap.fill(note, width) for note in self.notes])

    def as_html(self) -> str:
        """The report as an HTML fragment."""
        parts = [f"<h4>{html.escape(self.title)}</h4>"]
        for block in self._blocks:
            parts.append(block.simple_table(html.escape, header_tags=True).as_html())
            parts += [f"<p>{html.escape(block.footer)}</p>"] if block.footer else []
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # These classes stop MathJax, in notebooks, from reading $...$ in a name as mathematics.
        return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"

    def as_latex(self) -> str:
        """The report as LaTeX, which needs the booktabs package."""
        parts = [rf"\noindent\textbf{{{_latex(self.title)}}}"]
        for block in self._blocks:
            parts += [rf"\noindent\textit{{{_latex(block.title)}}}"] if block.title else []
            parts.append(block.simple_table(_latex).as_latex_tabular())
            parts += [_latex(block.footer)] if block.footer else []
        return "\n\n".join(parts + [_latex(note) for note in self.notes])

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def _latex(text: str) -> str:
    return text.translate(LATEX_ESCAPES)


def _is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


def _label(value: Any) -> str:
    return "" if _is_missing(value) else " ".join(str(value).split())


def _cell(value: Any) -> str:
    if _is_missing(value) or not isinstance(value, float | np.floating):
        return _label(value)
    size = abs(float(value))
    return f"{value:.3f}" if size == 0 or 0.1 <= size < 1e9 else f"{value:#.3g}"


def _column(name: Any, values: pd.Series) -> list[str]:
    if "pvalue" not in str(name):
        return [_cell(value) for value in values]
    return ["" if pd.isna(p) else f"<{SMALLEST_PVALUE:.4f}" if p < SMALLEST_PVALUE else f"{p:.4f}" for p in values]
