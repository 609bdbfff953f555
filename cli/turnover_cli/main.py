"""The entry point. It sets up Ctrl-C before any slow import."""

import os
import signal


def main() -> None:
    # Before a command starts there is nothing to save, so Ctrl-C just ends the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # torch's idle threads busy-wait. On a loaded machine the default wait is several times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    from turnover_cli.app import app

    app(prog_name="turnover")
