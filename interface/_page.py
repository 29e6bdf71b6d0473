"""One HTML page that needs no other file, and runs no script."""

import base64
import io
import re
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import math_to_image

from .core._display import Equations, as_html, html_text

_LONGEST_TYPESET = 1500  # characters of LaTeX
_RENDER_LOCK = threading.Lock()  # matplotlib has one parser of mathematics for all threads
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd; }
nav a { margin-right: 1rem; color: #1f5f99; text-decoration: none; display: inline-block; }
.wide, pre { overflow-x: auto; }
table { border-collapse: collapse; margin: 0.8rem 0; font-size: 0.92rem; }
th, td { padding: 0.15rem 0.7rem; text-align: left; border-bottom: 1px solid #eee; }
th { border-color: #999; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
img { max-width: 100%; display: block; margin: 0.8rem 0; }
.equation { margin: 0.5rem 0 0.5rem 1.5rem; max-width: calc(100% - 1.5rem); }
"""


class Section(NamedTuple):
    title: str
    parts: Sequence[Any]  # blocks and figures


def page(title: str, sections: Iterable[Section]) -> str:
    links, bodies = [], []
    for number, (name, parts) in enumerate(sections):
        links.append(f'<a href="#s{number}">{html_text(name)}</a>')
        with _RENDER_LOCK:
            body = "\n".join(_rendered(part, name) for part in parts if part)
        bodies.append(f'<section id="s{number}"><h2>{html_text(name)}</h2>\n{body}</section>')
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{html_text(title)}</title><style>{_STYLE}</style></head>",
            f"<body><h1>{html_text(title)}</h1><nav>{''.join(links)}</nav>",
            *bodies,
            "</body></html>\n",
        ]
    )


def _rendered(part: Any, section: str) -> str:
    if isinstance(part, Figure):
        buffer = io.BytesIO()
        part.savefig(buffer, format="png", dpi=150)
        return _image(buffer, "png", f"Plot: {section}", f'width="{round(90 * part.get_figwidth())}"')
    if isinstance(part, Equations):
        formulas = [
            own
            for body in re.findall(r"\\begin\{aligned\} (.*?) \\end\{aligned\}", part.latex)
            for own in body.split(r" \\ ")
        ]
        return "".join(map(_typeset, formulas, part.lines, strict=True))
    return as_html(part)


def _typeset(latex: str, text: str) -> str:
    """As outlines, so that it needs no font. Mathematics has no glyphs for many scripts, and cannot wrap."""
    if len(latex) > _LONGEST_TYPESET or not all(ord(letter) < 0x400 for letter in latex):
        return f"<pre>{html_text(text)}</pre>"
    buffer, formula = io.BytesIO(), latex.replace("&=", "=").replace(r"\frac", r"\dfrac")
    math_to_image(f"${formula}$", buffer, FontProperties(size=13, math_fontfamily="stix"), format="svg")
    return _image(buffer, "svg+xml", text, 'class="equation"')


def _image(buffer: io.BytesIO, kind: str, description: str, attributes: str) -> str:
    content = base64.b64encode(buffer.getvalue()).decode()
    return f'<img {attributes} alt="{html_text(description)}" src="data:image/{kind};base64,{content}">'
