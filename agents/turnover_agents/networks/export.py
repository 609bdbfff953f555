"""Exports a network as an ONNX model. It needs the `onnx` extra."""

import json
import os
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.networks.network_agent import TIE, NetworkAgent
from turnover_agents.networks.torch_state import default_torch_state
from turnover_env import OBSERVATION_VERSION, BatchEnv
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.options import every_rule_set

FORMAT_VERSION = 3  # of the model's inputs, outputs and metadata
CHECKED_BATCH_SIZES = (1, 2, 7, 256)
_INPUT = "observations"
_OUTPUTS = "logits", "values"
_OPSET = 18
_TOLERANCE = 1e-3
_RANK_GAP = 50.0  # between logits, so that a softmax leaves the next card a chance of 2e-22
# The exporter cannot translate `<<` and `>>` between tensors, but it can these equivalents.
_SHIFTS = {
    torch.ops.aten.__lshift__.Tensor: torch.bitwise_left_shift,
    torch.ops.aten.__rshift__.Tensor: torch.bitwise_right_shift,
}


class _Ranked(torch.nn.Module):
    """A deterministic agent's network, with each logit replaced by a multiple of its rank.

    The gaps are so wide that, under any mask, a softmax of the logits picks the best card.
    """

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits, values = self.network(observations)
        cards = torch.arange(logits.shape[1])
        # As in `NetworkAgent`, the lower card wins a tie.
        lead_needed = torch.where(cards < cards[:, None], -TIE, TIE)
        # Entry (n, i, j) says whether card j is preferred to card i.
        is_preferred = logits[:, None, :] - logits[:, :, None] > lead_needed
        ranks = is_preferred.float().sum(dim=2)
        return -_RANK_GAP * ranks, values


@default_torch_state()
def export_onnx(agent: NetworkAgent, record: AgentRecord) -> tuple[bytes, float]:
    """An agent on the CPU as an ONNX model, checked in onnxruntime at several batch sizes.

    The model maps `observations` (N, 560) to `logits` (N, 52) and `values` (N,), all float32. A
    softmax of the legal cards' logits is how the agent plays.

    Returns:
        The content of the model's file, and the largest difference from torch in any output.

    Raises:
        ValueError: If the extra is missing, the network cannot be exported, or the model's outputs
            differ from the network's.
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("exporting needs the onnx extra: pip install '.[onnx]'")
    # Without this, onnxruntime reports its use to Microsoft. It reads the variable on import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    observations = torch.from_numpy(_sample_observations(max(CHECKED_BATCH_SIZES)))
    # torch warns of deprecations in its own code, which a user cannot act on.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        network = _Ranked(agent.network).eval() if agent.deterministic else agent.network
        model = _convert(network, observations[:3], _metadata(record))
    return model, _largest_difference(model, agent, observations)


def _metadata(record: AgentRecord) -> dict[str, str]:
    """The model's metadata. It leaves out the user's paths, since models are shared."""
    name = Path(record.spec.source).name
    agent = record.to_dict() | {"name": name, "network": record.shipped_networks or ""}
    return {
        "format_version": str(FORMAT_VERSION),
        "observation_version": str(OBSERVATION_VERSION),
        "agent": json.dumps(agent),
    }


def _sample_observations(count: int) -> np.ndarray:
    """Observations (count, 560) from random matches under each rule set, in random order."""
    rng = np.random.default_rng(0)
    rows: list[np.ndarray] = []
    rule_sets = every_rule_set()
    for rule_set in rule_sets:
        game = BatchEnv(1, episode="match", **rule_set)
        step = game.reset(seed=len(rows))
        for _ in range(count // len(rule_sets)):
            rows.append(step.observation[0])
            random_card = (step.action_mask * (1 + rng.random(CARDS))).argmax(axis=1)
            step = game.step(random_card)
    return rng.permutation(np.array(rows))


def _convert(network: torch.nn.Module, example: torch.Tensor, metadata: dict[str, str]) -> bytes:
    """The content of the model's file. `example` holds a few observations to trace with."""
    try:
        # Given the module itself, torch.onnx.export would fall back to a fixed batch size.
        batch = {0: torch.export.Dim("batch")}
        exported = torch.export.export(network, (example,), dynamic_shapes=(batch,))
        program = torch.onnx.export(
            exported.run_decompositions(_SHIFTS),
            dynamic_shapes=({0: "batch"},),
            input_names=[_INPUT],
            output_names=_OUTPUTS,
            opset_version=_OPSET,
            verbose=False,
        )
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the network cannot be exported. {_cause(error)}") from error
    assert program is not None
    model = program.model
    model.metadata_props.update(metadata)
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # These hold stack traces, with the user's paths.
    return program.model_proto.SerializeToString()


def _cause(error: BaseException) -> str:
    """The first lines of the innermost error. The exporter's own message fills several screens."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).splitlines()[:2])}"


@torch.no_grad()
def _largest_difference(model: bytes, agent: NetworkAgent, observations: torch.Tensor) -> float:
    """The largest difference between `model` and the network. Raises if it is past tolerance."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    largest = 0.0
    for size in CHECKED_BATCH_SIZES:
        rows = observations[:size]
        outputs = session.run(_OUTPUTS, {_INPUT: rows.numpy()})
        expected = [output.numpy() for output in agent.network(rows)]
        if agent.deterministic:
            # The model gives ranks. If they are right, they put the network's logits in order.
            model_order = outputs[0].argsort(axis=1)
            outputs[0] = np.take_along_axis(expected[0], model_order, axis=1)
            expected[0] = np.sort(expected[0], axis=1)
        for name, found, wanted in zip(_OUTPUTS, outputs, expected, strict=True):
            if not np.allclose(found, wanted, rtol=_TOLERANCE, atol=_TOLERANCE):
                raise InputError(
                    f"the exported model's {name} differ from the network's in a batch of {size}. "
                    "Does the module draw random numbers in evaluation mode?"
                )
            # A module may mask cards with infinite logits, whose difference would be NaN.
            finite = np.isfinite(found)
            largest = np.abs(found[finite] - wanted[finite]).max(initial=largest)
    return float(largest)
