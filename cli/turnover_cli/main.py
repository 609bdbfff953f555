"""The entry point. It imports almost nothing, so that it is ready for Ctrl-C at once."""

import os
import signal


def main() -> None:
    # Outside a command's own work there is nothing to save, so Ctrl-C just ends the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # By default torch's idle threads spin for so long that a busy machine slows it several times.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    from turnover_cli.app import app

    app(prog_name="turnover")
