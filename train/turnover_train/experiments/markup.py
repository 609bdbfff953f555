"""Writes tables as Markdown and as LaTeX.

A table's first `text_columns` hold text, such as the names of groups, which may contain any
character. Its other columns hold numbers, such as `1,024` or `2.33 ±3.79`.

Libraries would save only the joining of cells, and most of this module is escaping. `rich` has no
LaTeX output, and its Markdown box escapes nothing. `tabulate` escapes no Markdown either. In LaTeX,
it escapes all columns or none, so the numbers could not be set as math, and it does not protect
`|`, quotes, `--` or a leading `[`.
"""

import re
from collections.abc import Sequence

from turnover_agents.core.text import one_line

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$@:]")
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
}


def markdown_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int
) -> str:
    """A table in GitHub's Markdown, with its numbers aligned to the right."""
    number_columns = len(headings) - text_columns
    lines = [
        [_markdown_text(heading) for heading in headings],
        ["---"] * text_columns + ["---:"] * number_columns,
    ]
    for row in rows:
        texts = [_markdown_text(cell) for cell in row[:text_columns]]
        lines.append([*texts, *row[text_columns:]])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def latex_table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """A `tabular` that needs the package booktabs."""
    alignments = "l" * text_columns + "r" * (len(headings) - text_columns)
    lines = [
        r"\begin{tabular}{" + alignments + "}",
        r"\toprule",
        _latex_row([_latex_text(heading) for heading in headings]),
        r"\midrule",
    ]
    for row in rows:
        # Without braces, LaTeX would read a leading [ or * as part of the previous line's \\.
        texts = ["{" + _latex_text(cell) + "}" for cell in row[:text_columns]]
        numbers = [_latex_number(cell) for cell in row[text_columns:]]
        lines.append(_latex_row(texts + numbers))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "".join(f"{line}\n" for line in lines)


def _markdown_text(text: str) -> str:
    """Put a backslash before each character that Markdown could read as markup."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_text(text: str) -> str:
    escaped = one_line(text).translate(str.maketrans(_LATEX_ESCAPES))
    return re.sub("-(?=-)", "-{}", escaped)  # LaTeX would join two hyphens into a dash.


def _latex_number(text: str) -> str:
    if not text:
        return ""
    # In math mode, a comma without braces would be followed by a space.
    formula = text.replace(",", "{,}").replace("±", r"\pm ")
    return f"${formula}$"
