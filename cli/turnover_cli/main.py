"""The entry point. It sets up Ctrl-C before any slow import."""

import io
import signal
import sys


def main() -> None:
    # Before a command starts there is nothing to save, so Ctrl-C just ends the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Windows would write to a pipe or a file in a legacy code page, which has no suit symbols.
    for stream in sys.stdin, sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    from turnover_cli.app import app

    app(prog_name="turnover")
