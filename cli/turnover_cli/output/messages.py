"""Prints text, with its control characters escaped."""

import sys

from turnover_agents.core.text import printable


def say(text: str) -> None:
    """Print to standard output."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print to standard error."""
    print(printable(text), file=sys.stderr)
