"""Reads a network's output as action values, in the dueling form (Wang et al., 2016).

DMC and NFSP both use it.
"""

import torch
from torch import Tensor

from turnover_train import Output, log_policy

# The reward that one logit stands for. Cards differ in value far less than positions do.
_LOGIT_UNIT = 0.1


def action_value(output: Output, action_masks: Tensor, actions: Tensor) -> Tensor:
    """The values (N,) of `actions` (N,). The best legal card has the value `output.value`."""
    logits = torch.where(action_masks, output.logits, -torch.inf)
    chosen = logits.gather(1, actions[:, None])[:, 0]
    return output.value + _LOGIT_UNIT * (chosen - logits.amax(1))


def epsilon_greedy(logits: Tensor, action_masks: Tensor, epsilon: float | Tensor) -> Tensor:
    """Log-probabilities (N, 52): the best legal card, or any legal one with chance `epsilon`."""
    best = log_policy(logits, action_masks).argmax(dim=1, keepdim=True)
    is_best = best == torch.arange(logits.shape[1], device=logits.device)
    uniform = action_masks / action_masks.sum(1, keepdim=True)
    return (epsilon * uniform + (1 - epsilon) * is_best).log()
