"""A client for an OpenAI-compatible server.

The server receives only the key and the options that the user gave for it.
"""

import errno
import json
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from turnover_agents.core.protocol import ServiceError
from turnover_agents.text.completions import CompletionError, read_completion
from turnover_agents.text.keys import Key
from turnover_agents.text.replies import Reply
from turnover_env.errors import InputError

# The seconds to wait before a call is repeated. The pause doubles with each retry.
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 8.0
_LONGEST_PROBLEM = 500  # characters of a server's error that are shown


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """The options of the agent `llm` that affect a call, after they have been checked."""

    base_url: str
    model: str
    system: str | None  # the system prompt
    request: dict[str, Any]  # further fields of the request's JSON
    key_variable: str | None  # the environment variable that holds the key
    timeout: float  # seconds
    retries: int


class ChatServer:
    """A function from a prompt to the model's reply. Pickling it leaves out the API key."""

    def __init__(self, options: ServerOptions) -> None:
        try:
            import openai
        except ImportError:
            raise InputError("llm needs an extra: pip install 'turnover-bridge[llm]'") from None
        self.options = options
        address = urlsplit(options.base_url)
        self._key = Key(options.key_variable, f"{address.scheme}://{address.netloc.lower()}")
        # A redirect would take the key to a server that the user did not name.
        transport = openai.DefaultHttpxClient(
            event_hooks={"request": [self._replace_headers]}, follow_redirects=False
        )
        self._client = openai.OpenAI(
            base_url=options.base_url,
            api_key="unused",  # `_replace_headers` sets the real key.
            max_retries=options.retries,
            timeout=options.timeout,
            http_client=transport,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.options,)

    def __str__(self) -> str:
        return f"{self.options.model} at {self.options.base_url}"

    def __call__(self, prompt: str) -> Reply:
        # Checked first, since the client would report this error as a failed connection.
        self._key.check_use()
        request = self.options.request
        token_limit = request.get("max_completion_tokens", request.get("max_tokens"))
        # The client repeats a call after an HTTP error or a timeout, but not after HTTP 200.
        for attempt in range(self.options.retries + 1):
            if attempt:
                time.sleep(min(_FIRST_PAUSE * 2 ** (attempt - 1), _LONGEST_PAUSE))
            try:
                return read_completion(self._post(prompt), token_limit)
            except CompletionError as error:
                problem = f"answered with {error}"
        raise self._failure(problem)

    def _post(self, prompt: str) -> Any:
        """Send one request, and return the parsed JSON of the response."""
        import openai

        options = self.options
        messages = [{"role": "system", "content": options.system}] if options.system else []
        messages.append({"role": "user", "content": prompt})
        body = {"model": options.model, "messages": messages, **options.request}
        try:
            # Read as text, since the client's own types do not fit every server's responses.
            response = self._client.post("/chat/completions", body=body, cast_to=str)
        except openai.APITimeoutError:
            problem = f"did not answer within timeout={options.timeout:g} seconds"
            raise self._failure(problem) from None
        except openai.OpenAIError as error:
            raise self._failure(f"failed with {type(error).__name__}: {error}") from None
        text = self._key.redact(response)
        try:
            return json.loads(text)
        except ValueError:
            raise CompletionError(f"something that is not JSON: {text}") from None

    def _replace_headers(self, request: Any) -> None:
        """Set all the headers of a request.

        The client's own headers include values from the OPENAI_* environment variables, which are
        meant for another service.
        """
        request.headers.clear()
        request.headers.update(
            {
                "Host": request.url.netloc.decode("ascii"),
                "User-Agent": "turnover-bridge",
                "Accept": "application/json",
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
                **self._key.headers(),
            }
        )

    def _failure(self, problem: str) -> ServiceError:
        shown = self._key.redact(problem)[:_LONGEST_PROBLEM]
        return ServiceError(errno.EIO, f"the server of {self} {shown}")
