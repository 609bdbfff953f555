"""Commands that the user may copy into a shell."""

import os
import re
import shlex


def shell_line(*words: str | os.PathLike[str]) -> str:
    """`words` as one line, quoted for this system's shells."""
    texts = [os.fspath(word) for word in words]
    return " ".join(map(_for_windows, texts)) if os.name == "nt" else shlex.join(texts)


def _for_windows(word: str) -> str:
    """cmd knows only double quotes, and PowerShell would take a comma for a list."""
    if re.fullmatch(r"[\w.:=+\\/-]+", word):
        return word
    # A backslash counts as an escape only before a quotation mark.
    escaped = re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + '\\"' * len(found[2]), word)
    return f'"{escaped}"'
