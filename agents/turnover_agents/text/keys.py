"""Decides which key a server is sent. A key that no agent names goes to one server only."""

import errno
import hashlib
import os
import re
from collections import defaultdict

from turnover_agents.core.protocol import ServiceError
from turnover_env.errors import InputError

DEFAULT_VARIABLE = "TURNOVER_LLM_KEY"
NO_KEY = "none"

# By a digest of the key: the servers that agents of this process have wanted it for.
_SERVERS: dict[bytes, set[str]] = defaultdict(set)
# The digests of the keys that some agent has taken by default.
_TAKEN_BY_DEFAULT: set[bytes] = set()


class Key:
    """The key in the environment's `variable`, for the `server` with this scheme, host and port."""

    def __init__(self, variable: str | None, server: str) -> None:
        self._is_default = variable is None
        self._text = _read(variable)
        self._digest = hashlib.sha256(self._text.encode()).digest()
        if not self._text:
            return
        _SERVERS[self._digest].add(server)
        if self._is_default:
            _TAKEN_BY_DEFAULT.add(self._digest)
        if len(_SERVERS[self._digest]) > 1 and self._digest in _TAKEN_BY_DEFAULT:
            # From now on only agents that name their variable get this key.
            _TAKEN_BY_DEFAULT.remove(self._digest)
            raise InputError(self._question())

    def headers(self) -> dict[str, str]:
        """The header that carries it, if there is a key."""
        if self._is_default and len(_SERVERS[self._digest]) > 1:
            raise ServiceError(errno.EACCES, self._question())
        return {"Authorization": f"Bearer {self._text}"} if self._text else {}

    def hidden_in(self, text: str) -> str:
        """`text` without the key, which a server may repeat."""
        # A shorter key is a placeholder, and may occur in any text by chance.
        return text.replace(self._text, "[key]") if len(self._text) >= 8 else text

    def _question(self) -> str:
        servers = " and ".join(sorted(_SERVERS[self._digest]))
        return (
            f"the key in {DEFAULT_VARIABLE} goes to one server only, and agents name {servers}. "
            "Which is it for? Give each agent ,key_variable=NAME with the variable that has its "
            f"key, or ,key_variable={NO_KEY}"
        )


def _read(variable: str | None) -> str:
    if variable == NO_KEY:
        return ""
    key = os.environ.get(variable or DEFAULT_VARIABLE, "").strip()
    if variable is not None and not key:
        # The message leaves out the option's value, in case that is the key itself.
        raise InputError(
            f"key_variable must be {NO_KEY}, or the name of an environment variable that is set"
        )
    if not re.fullmatch(r"[!-~]*", key):
        raise InputError(
            f"the key in {variable or DEFAULT_VARIABLE} has a space, or a character outside ASCII"
        )
    return key
