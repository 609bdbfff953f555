"""A network's policy and predictions in many games at once, on the network's device."""

from collections.abc import Iterator

import numpy as np
import torch

from turnover_agents.networks.network import Network, log_policy
from turnover_agents.networks.torch_state import default_torch_state
from turnover_agents.search.match_equity import MARGINS
from turnover_env.cards import CARDS
from turnover_env.engine.games import Games

# The games in one forward pass. On a CPU, a small batch keeps the work in the cache.
_CPU_BATCH = 512
_GPU_BATCH = 16_384

_MARGIN_NOISE = 0.25  # the variance of the margin head's own error, in tricks squared


def _batches(network: Network, games: Games, chosen: np.ndarray) -> Iterator[tuple[slice, Games]]:
    """The games at the indices `chosen` (K,) in batches, each with its slice of `chosen`."""
    batch_size = _CPU_BATCH if network.device.type == "cpu" else _GPU_BATCH
    for start in range(0, len(chosen), batch_size):
        part = slice(start, start + batch_size)
        yield part, games.take(chosen[part])


@default_torch_state()
@torch.inference_mode()
def log_policies(network: Network, games: Games, chosen: np.ndarray) -> np.ndarray:
    """The mover's log-probabilities (K, 52) in the games at the indices `chosen` (K,)."""
    device = network.device
    result = np.empty((len(chosen), CARDS), np.float32)
    for part, batch in _batches(network, games, chosen):
        features = network.features(torch.from_numpy(batch.observe()).to(device))
        _, masks = batch.legal()
        legal = torch.from_numpy(masks != 0).to(device)
        result[part] = log_policy(network.logits(features, legal), legal).cpu().numpy()
    return result


@default_torch_state()
@torch.inference_mode()
def final_results(
    network: Network, games: Games, chosen: np.ndarray, *, with_outcomes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Seat 0's expected final margin (K,), and its distribution (K, 29), in the `chosen` games.

    The distribution is left at zero unless `with_outcomes`. A built-in network sees the hidden
    cards here. With them, its estimate depends less on which cards happen to have been turned.
    """
    device = network.device
    margins = np.empty(len(chosen))
    outcomes = np.zeros((len(chosen), len(MARGINS)), np.float32)
    for part, batch in _batches(network, games, chosen):
        observations = torch.from_numpy(batch.observe()).to(device)
        hidden = None
        if network.reads_hidden_cards:
            hidden = torch.from_numpy(batch.hidden_cards()).to(device)
        output = network.predict(network.features(observations, hidden))
        margins[part] = output.margin.cpu().numpy()
        if with_outcomes and output.outcome is not None:
            outcomes[part] = _tilted(output.outcome, output.margin).cpu().numpy()
    # The network predicts for the mover.
    seat1_moves = games.position.mover[chosen] == 1
    margins[seat1_moves] = -margins[seat1_moves]
    outcomes[seat1_moves] = outcomes[seat1_moves, ::-1]
    return margins, outcomes


def _tilted(log_outcomes: torch.Tensor, margins: torch.Tensor) -> torch.Tensor:
    """The distributions (K, 29), exponentially tilted towards the means `margins` (K,).

    Only the margin head sees the hidden cards, and the tilt brings the distribution into line with
    it. The tilt is one Newton step, which is damped by that head's own error.
    """
    values = margins.new_tensor(MARGINS)
    outcomes = log_outcomes.exp()
    means = outcomes @ values
    variances = outcomes @ values.square() - means.square()
    tilts = (margins - means) / (variances + _MARGIN_NOISE)
    return (log_outcomes + tilts[:, None] * values).softmax(dim=1)
