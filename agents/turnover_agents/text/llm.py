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
    try:
        import openai
    except ImportError:
        raise InputError("llm needs an extra: pip install 'turnover-bridge[llm]'") from None
    key = os.environ.get(KEY_VARIABLE, "").strip()
    client = openai.OpenAI(
        base_url=base_url, api_key=key or "none", max_retries=count("retries", retries, 0, 100)
    )
    given = {"model": str(model), "temperature": temperature, "max_tokens": max_tokens}
    request: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    path = log or (None if resume else _new_log())

    def without_key(text: str) -> str:
        # A shorter key is a placeholder, and may occur in any text by chance.
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def ask(prompt: str) -> str:
        if not log:
            _announce(path)
        try:
            answer = client.chat.completions.create(
                messages=[{"role": "user", "content": prompt}], **request
            )
            return without_key(answer.choices[0].message.content or "")
        except Exception as error:  # the server may also send something that is no completion
            problem = without_key(f"{type(error).__name__}: {error}")[:500]
        again = f"To go on without repeating a call, add ,log={path},resume=true"
        raise ServiceError(errno.EIO, f"the server of {model} failed with {problem}. {again}")

    return TextAgent(
        ask, concurrency=concurrency, log=path, resume=resume, settings=request | {"seed": seed}
    )


@cache
def _new_log() -> str:
    """One file for all of this process's calls."""
    return f"runs/llm-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"


@cache
def _announce(path: str) -> None:
    print(f"The model's calls are saved in {path}", file=sys.stderr)
