"""`turnover dashboard`: TensorBoard, opened on the overview that runs write for it."""

import time
import webbrowser
from pathlib import Path
from typing import Annotated

from turnover_cli import flags
from turnover_cli.output.writer import say
from turnover_env.errors import InputError, integer

_FOLDER_HELP = "The folder of one run, or a folder that holds runs."


def command(
    folder: Annotated[Path, flags.path_argument("[DIR]", _FOLDER_HELP)] = Path("runs"),
    port: flags.Port = None,
    no_browser: flags.NoBrowser = False,
) -> None:
    """Open TensorBoard on an overview of runs."""
    from tensorboard import default, program
    from tensorboard.plugins.custom_scalar.custom_scalars_plugin import CustomScalarsPlugin

    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of runs")
    # TensorBoard opens on the first plugin that has data, so the overview's plugin goes first.
    core, *others = default.get_plugins()
    others.remove(CustomScalarsPlugin)
    server = program.TensorBoard(plugins=[core, CustomScalarsPlugin, *others])
    if port is not None:
        port = integer("port", port, 0, 65535)
    server.configure(["tensorboard"], logdir=str(folder), host="127.0.0.1", port=port)
    try:
        address = f"{server.launch()}#custom_scalars"
    except program.TensorBoardServerException as error:
        raise InputError(error.msg) from None
    say(f"The dashboard is at {address} (Ctrl-C to stop)")
    if not no_browser:
        webbrowser.open(address)
    while True:
        time.sleep(3600)  # unlike a wait on a lock, this ends at Ctrl-C on Windows too
