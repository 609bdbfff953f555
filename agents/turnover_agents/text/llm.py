"""The agent `llm`: a language model behind an OpenAI-compatible server."""

import errno
import os
import sys
import time
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from turnover_agents.core.protocol import ServiceError
from turnover_agents.text.text_agent import TextAgent
from turnover_env.errors import InputError, count

KEY_VARIABLE = "TURNOVER_LLM_KEY"


def llm_agent(
    *,
    model: str,
    base_url: str,
    seed: int | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    retries: int = 5,
    concurrency: int = 8,
    log: str | None = None,
    resume: bool = False,
) -> TextAgent:
    """A `TextAgent` that asks `model`. Options that are None are left to the server.

    The key has a variable of its own, so that one for another service is never sent to `base_url`.
    """
    address = urlsplit(str(base_url))
    if address.scheme not in ("http", "https") or not address.hostname:
        raise InputError("base_url must be an address such as http://127.0.0.1:8000/v1")
    if address.username or address.password or address.query:
        raise InputError(f"base_url is stored with results, so put any key in {KEY_VARIABLE}")
    given = {"model": str(model), "temperature": temperature, "max_tokens": max_tokens}
    request: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    path = log or (None if resume else _new_log())
    ask = _Server(base_url, count("retries", retries, 0, 100), request, path, announces=not log)
    return TextAgent(
        ask, concurrency=concurrency, log=path, resume=resume, settings=request | {"seed": seed}
    )


class _Server:
    """A function from a prompt to the model's reply. A pickle of it has no key."""

    def __init__(
        self, url: str, retries: int, request: dict[str, Any], log: str | None, announces: bool
    ) -> None:
        try:
            import openai
        except ImportError:
            raise InputError("llm needs an extra: pip install 'turnover-bridge[llm]'") from None
        self._arguments = url, retries, request, log, announces
        self._request, self._log, self._announces = request, log, announces
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._client = openai.OpenAI(base_url=url, api_key=self._key or "none", max_retries=retries)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, prompt: str) -> str:
        if self._announces:
            _announce(self._log)
        try:
            answer = self._client.chat.completions.create(
                messages=[{"role": "user", "content": prompt}], **self._request
            )
            return self._without_key(answer.choices[0].message.content or "")
        except Exception as error:  # the server may also send something that is no completion
            problem = self._without_key(f"{type(error).__name__}: {error}")[:500]
        raise ServiceError(
            errno.EIO,
            f"the server of {self._request['model']} failed with {problem}. To go on without "
            f"repeating a call, add ,log={self._log},resume=true",
        )

    def _without_key(self, text: str) -> str:
        # A shorter key is a placeholder, and may occur in any text by chance.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


@cache
def _new_log() -> str:
    """One file for all of this process's calls."""
    return f"runs/llm-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"


@cache
def _announce(path: str) -> None:
    print(f"The model's calls are saved in {path}", file=sys.stderr)
