"""One description of a result, rendered as plain text, as Markdown for notebooks, or as HTML."""

import html
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[str]  # the columns that align on the right

    def without_empty_columns(self) -> Table:
        kept = [k for k in range(len(self.header)) if any(row[k] for row in self.rows)]
        return Table([self.header[k] for k in kept], [[row[k] for k in kept] for row in self.rows], self.numeric)


class Equations(NamedTuple):
    lines: Sequence[str]
    latex_rows: Sequence[str]  # each with "&" before its equals sign

    @property
    def latex(self) -> str:
        body = r" \\ ".join(self.latex_rows)
        return rf"$$\begin{{aligned}} {body} \end{{aligned}}$$"


type Block = str | Table | Equations


class Displayed:
    """Gives a class both displays from its `_blocks`."""

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(as_text(block) for block in self._blocks() if block)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(_as_markdown(block) for block in self._blocks() if block)


def number(value: float, digits: int = 4) -> str:
    return "" if math.isnan(value) else f"{value:.{digits}g}"


def estimate(value: float, error: float, min_digits: int = 4) -> str:
    """With the digits that its standard error calls for, as in 288.002 give or take 0.002, or `min_digits` if more."""
    digits = math.ceil(math.log10(abs(value) / error)) + 1 if value and 0 < error < math.inf else 0
    return number(value, max(min(digits, 7), min_digits))


def share(value: float) -> str:
    """A score such as R2, with the digits that tell 0.99990 from 0.999999."""
    if not 0.9995 < value < 1:
        return "" if math.isnan(value) else f"{value:.4f}" if value > -100 else f"{value:.2g}"
    return f"{value:.{min(1 - math.floor(math.log10(1 - value)), 9)}f}"


def printable(text: str) -> str:
    """Users' names must not carry control codes to a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def as_text(block: Block) -> str:
    if isinstance(block, Equations):
        return printable("\n".join(f"  {line}" for line in block.lines))
    if not isinstance(block, Table):
        return printable(block)
    header, rows, numeric = block.without_empty_columns()
    widths = [max(len(row[k]) for row in (header, *rows)) for k in range(len(header))]
    pads = [str.rjust if name in numeric else str.ljust for name in header]
    lines = [[pad(cell, w) for pad, cell, w in zip(pads, row, widths, strict=True)] for row in (header, *rows)]
    return printable("\n".join(("  " + "  ".join(cells)).rstrip() for cells in lines))


def _as_markdown(block: Block) -> str:
    if isinstance(block, Equations):
        return block.latex
    if not isinstance(block, Table):
        return "  \n".join(map(_escaped, block.splitlines()))
    header, rows, numeric = block.without_empty_columns()
    lines = [map(_escaped, header), ("--:" if name in numeric else ":--" for name in header)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (*lines, *(map(_escaped, row) for row in rows)))


def html_text(text: str) -> str:
    return html.escape(printable(text))


def as_html(block: str | Table) -> str:
    if not isinstance(block, Table):
        return f"<p>{'<br>'.join(map(html_text, block.splitlines()))}</p>"
    header, rows, numeric = block.without_empty_columns()
    kinds = [' class="number"' * (name in numeric) for name in header]
    lines = [
        "".join(f"<{tag}{kind}>{html_text(cell)}</{tag}>" for kind, cell in zip(kinds, row, strict=True))
        for tag, row in (("th", header), *(("td", row) for row in rows))
    ]
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def table_of(frame: Any, digits: int = 4) -> Table:
    """A DataFrame, with its index."""
    frame = frame.reset_index(allow_duplicates=True)
    header = ["" if name == "index" else str(name).replace("_", " ") for name in frame.columns]
    rows = [
        [number(cell, digits) if isinstance(cell, float) else str(cell) for cell in row]
        for row in frame.itertuples(index=False)
    ]
    return Table(header, rows, [name for name, kind in zip(header, frame.dtypes, strict=True) if kind.kind in "iuf"])


def _escaped(text: str) -> str:
    text = html.escape(text, quote=False)
    text = re.sub(r"[\\`*_\[\]|#~!\n]", lambda match: f"&#{ord(match.group())};", text)
    # MathJax looks for pairs of dollars after entities are decoded, but not across elements.
    return text.replace("$", "<span>&#36;</span>")
