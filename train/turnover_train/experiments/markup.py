"""Tables as Markdown and LaTeX. Headings and the first column are users' text, and are escaped."""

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


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [
        [_markdown_text(heading) for heading in headings],
        ["---", *["---:"] * (len(headings) - 1)],
        *([_markdown_text(name), *numbers] for name, *numbers in rows),
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def latex_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A `tabular` that needs the package booktabs."""
    lines = [
        rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}",
        r"\toprule",
        " & ".join(map(_latex_text, headings)) + r" \\",
        r"\midrule",
        # Without braces, a name that starts with [ or * would be an argument of the line before.
        *(
            " & ".join([f"{{{_latex_text(name)}}}", *map(_latex_number, numbers)]) + r" \\"
            for name, *numbers in rows
        ),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in lines)
