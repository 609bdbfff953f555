"""Makes users' names and paths safe to show. They may hold control characters."""

import re

# C0 and C1 controls except the newline, controls that reorder text, and undecodable bytes.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with each control character written as its escape sequence. Newlines stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Like `printable`, but newlines are escaped too."""
    return printable(text).replace("\n", r"\n")
