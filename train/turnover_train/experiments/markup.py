"""Tables as Markdown and LaTeX. Headings and the first `texts` columns are escaped."""

import re
from collections.abc import Sequence

from turnover_agents.core.text import one_line

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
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


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@:]", r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    escaped = one_line(text).translate(str.maketrans(_LATEX))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _latex_number(text: str) -> str:
    return text and "${}$".format(text.replace(",", "{,}").replace("±", r"\pm "))


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]], texts: int) -> str:
    lines = [
        [_markdown_text(heading) for heading in headings],
        ["---"] * texts + ["---:"] * (len(headings) - texts),
        *([*map(_markdown_text, row[:texts]), *row[texts:]] for row in rows),
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def latex_table(headings: Sequence[str], rows: Sequence[Sequence[str]], texts: int) -> str:
    """A `tabular` that needs the package booktabs."""
    lines = [
        rf"\begin{{tabular}}{{{'l' * texts}{'r' * (len(headings) - texts)}}}",
        r"\toprule",
        " & ".join(map(_latex_text, headings)) + r" \\",
        r"\midrule",
        # Without braces, a name that starts with [ or * would be an argument of the line before.
        *(
            " & ".join(
                [
                    *(f"{{{_latex_text(text)}}}" for text in row[:texts]),
                    *map(_latex_number, row[texts:]),
                ]
            )
            + r" \\"
            for row in rows
        ),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in lines)
