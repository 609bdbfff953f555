"""Decides which API key is sent to a server.

An agent may name the environment variable that holds its key. An agent that names none uses the
default variable. That key may go to only one server, so that it cannot leak to a second by mistake.
"""

import errno
import hashlib
import os
import re
from collections import defaultdict

from turnover_agents.core.protocol import ServiceError
from turnover_env.errors import InputError

DEFAULT_VARIABLE = "TURNOVER_LLM_KEY"
NO_KEY = "none"  # the value of `key_variable` that sends no key
# A shorter key is a placeholder, which may occur in any text by chance.
_SHORTEST_SECRET = 8

# For the digest of each key, the servers for which agents in this process have asked for it.
_SERVERS: dict[bytes, set[str]] = defaultdict(set)
# The digests of the keys that some agent has taken from the default variable without naming it.
_TAKEN_BY_DEFAULT: set[bytes] = set()


class Key:
    """The API key for one server.

    Args:
        variable: The environment variable that holds the key, NO_KEY, or None for the default.
        server: The server's scheme, host and port.

    Raises:
        ValueError: The key is missing or malformed, or a default key would go to two servers.
    """

    def __init__(self, variable: str | None, server: str) -> None:
        self._is_default = variable is None
        self._text = _read_key(variable)
        self._digest = hashlib.sha256(self._text.encode()).digest()
        if not self._text:
            return
        _SERVERS[self._digest].add(server)
        if self._is_default:
            _TAKEN_BY_DEFAULT.add(self._digest)
        if self._has_several_servers() and self._digest in _TAKEN_BY_DEFAULT:
            # After this error, only the agents that name their variable get this key.
            _TAKEN_BY_DEFAULT.remove(self._digest)
            raise InputError(self._conflict_message())

    def check_use(self) -> None:
        """Raise a ServiceError if this is a default key that another server has asked for too."""
        if self._is_default and self._has_several_servers():
            raise ServiceError(errno.EACCES, self._conflict_message())

    def headers(self) -> dict[str, str]:
        """The HTTP header that carries the key, or no headers if there is no key."""
        self.check_use()
        return {"Authorization": f"Bearer {self._text}"} if self._text else {}

    def redact(self, text: str) -> str:
        """`text` without the key, which a server may repeat in its response."""
        if len(self._text) < _SHORTEST_SECRET:
            return text
        return text.replace(self._text, "[key]")

    def _has_several_servers(self) -> bool:
        return len(_SERVERS[self._digest]) > 1

    def _conflict_message(self) -> str:
        servers = " and ".join(sorted(_SERVERS[self._digest]))
        return (
            f"the key in {DEFAULT_VARIABLE} goes to one server only, and agents name {servers}. "
            "Which is it for? Give each agent ,key_variable=NAME with the variable that has its "
            f"key, or ,key_variable={NO_KEY}"
        )


def _read_key(variable: str | None) -> str:
    """The key in the environment, or "" if none is to be sent."""
    if variable == NO_KEY:
        return ""
    key = os.environ.get(variable or DEFAULT_VARIABLE, "").strip()
    if variable is not None and not key:
        # The message leaves out the option's value, in case that is the key itself.
        raise InputError(
            f"key_variable must be {NO_KEY}, or the name of an environment variable that is set"
        )
    is_visible_ascii = re.fullmatch(r"[!-~]*", key)
    if not is_visible_ascii:
        raise InputError(
            f"the key in {variable or DEFAULT_VARIABLE} has a space, or a character outside ASCII"
        )
    return key
