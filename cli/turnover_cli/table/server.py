"""The page's web server. It accepts only local requests that come from its own page."""

import logging
import mimetypes
import re
import socket
import threading
import webbrowser
from collections.abc import Callable
from typing import Any, NoReturn

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from turnover_cli.output.writer import say
from turnover_cli.table.page_state import PageState, StaleError
from turnover_env.errors import InputError, integer, whole_number

HOST = "127.0.0.1"
DEFAULT_PORT = 8514
_MAX_REQUEST_BYTES = 4096
# Any port is allowed, so that the page works through an SSH tunnel.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _check_origin() -> None:
    host = request.headers.get("Host", "")
    # This stops DNS rebinding, since a site whose name resolves to this machine sends that name.
    if not _LOOPBACK.fullmatch(host):
        abort(403, "The Host header must name this machine.")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        abort(403, "Requests from other origins are refused.")
    # Other sites may link to the page itself, which contains no game data.
    site = request.headers.get("Sec-Fetch-Site", "none")
    if site not in ("none", "same-origin") and request.path != "/":
        abort(403, "Requests from other sites are refused.")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _answer(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The result of `work`, or its expected error as a message and an HTTP status."""
    try:
        return work(*arguments, **options)
    except StaleError:
        message = "The game had changed, in another tab or on disk. This is how it is."
        return {"error": message}, 409
    except InputError as error:
        return {"error": str(error)}, 422
    except OSError as error:
        return {"error": f"The game could not be saved, so nothing was played: {error}"}, 507


def _query_number(name: str) -> int | None:
    return request.args.get(name, type=int)


def make_app(page_state: PageState) -> Flask:
    """The app that serves the page's files, and passes its requests to `page_state`."""
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say text/plain
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.before_request(_check_origin)
    app.after_request(_add_headers)

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> Any:
        crashed = "The agent or the server failed: see the terminal. The game is unchanged."
        return {"error": crashed if error.code == 500 else error.description}, error.code

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/<any(hint, chances, summary, worst):question>")
    def advice(question: str) -> Any:
        return _answer(getattr(page_state, question), request.args)

    @app.get("/api/games")
    def games() -> Any:
        return _answer(page_state.saved_games, _query_number("skip") or 0)

    @app.get("/api/opponents")
    def opponents() -> Any:
        setup = {name: whole_number(text) for name, text in request.args.items()}
        return _answer(page_state.opponents, setup)

    @app.get("/api/frames")
    def frames() -> Any:
        index, seat = _query_number("round"), _query_number("seat")
        reveal = request.args.get("reveal") == "true"
        return _answer(page_state.frames, request.args, index, seat, reveal=reveal)

    @app.get("/api/opinions")
    def opinions() -> Any:
        return _answer(page_state.opinions, request.args, _query_number("round"))

    @app.post("/api/<action>")
    def act(action: str) -> Any:
        try:
            body = request.get_json()
        except RecursionError:  # the JSON is nested too deeply
            body = None
        if not isinstance(body, dict):
            abort(400, "The request must be a JSON object.")
        return _answer(page_state.act, action, body)

    return app


def listen(port: int | None) -> socket.socket:
    """A socket on 127.0.0.1. If `port` is None, it uses DEFAULT_PORT or else any free port."""
    wanted = DEFAULT_PORT if port is None else integer("port", port, 0, 65535)
    try:
        return socket.create_server((HOST, wanted))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise InputError(f"cannot listen on port {port}: {error.strerror}") from None


def restart_flags(listener: socket.socket, *, browser: bool) -> list[str]:
    """The flags with which a new server takes the place of the one on `listener`."""
    port = listener.getsockname()[1]
    flags = []
    if port != DEFAULT_PORT:
        flags += ["--port", str(port)]
    if not browser:
        flags.append("--no-browser")
    return flags


def serve(page_state: PageState, listener: socket.socket, *, browser: bool) -> NoReturn:
    """Serve the page on `listener` until Ctrl-C. With `browser`, open it in the web browser."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # no line for each request
    port = listener.getsockname()[1]
    with make_server(HOST, port, make_app(page_state), threaded=True, fd=listener.fileno()) as web:
        address = f"http://{HOST}:{port}/"
        say(f"The table is at {address} (Ctrl-C to stop)")
        if browser:
            # This needs a thread, since a text browser would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # werkzeug's own loop catches Ctrl-C, which would lose the exit status.
        web.timeout = 0.5  # Windows delivers Ctrl-C only between waits
        try:
            while True:
                web.handle_request()
        finally:
            say("\n" + "\n".join(page_state.parting_lines()))
