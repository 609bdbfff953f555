"""`turnover export`: an agent's network as an ONNX model."""

import logging
from pathlib import Path
from typing import Annotated

from turnover_agents import load_agent
from turnover_agents.core.agent_record import describe_agent
from turnover_agents.core.files import atomic_file
from turnover_cli import flags
from turnover_cli.output.writer import say
from turnover_env.errors import InputError


def command(
    agent: flags.Agent, out: Annotated[Path, flags.path("FILE", "The new ONNX file to write.")]
) -> None:
    """Write an agent's network as an ONNX model."""
    from turnover_agents.networks.export import CHECKED_BATCH_SIZES, export_onnx  # loads torch
    from turnover_agents.networks.network_agent import NetworkAgent

    record = describe_agent(agent)
    player = load_agent(record, seed=0)
    if not isinstance(player, NetworkAgent):
        raise InputError(
            f"{agent!r} is not a network that plays by itself: an agent that searches or follows "
            "rules cannot be exported. Train a network on its play with the "
            "imitation preset, and export that"
        )
    player.network.cpu()
    # The exporter would warn that torchvision is missing, which this model does not need.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic_file(out) as file:
        model, difference = export_onnx(player, record)
        file.write(model)
    batch_sizes = ", ".join(map(str, CHECKED_BATCH_SIZES))
    say(
        f"Wrote {out}: observations (N, 560) to logits (N, 52) and values (N,).\n"
        f"In onnxruntime, at batch sizes {batch_sizes}, "
        f"it differs from torch by at most {difference:.1e}."
    )
