"""The PPO loss, with the entropy and KL terms of magnetic mirror descent."""

import torch
from torch import Tensor

from turnover_agents.network import MARGIN_SCALE, Output, log_policy
from turnover_train.collector import Decisions
from turnover_train.config import Config


def ppo_loss(
    output: Output, batch: Decisions, config: Config, step: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss on a minibatch whose advantages are already scaled, and its parts by tag."""
    log_p = log_policy(output.logits, batch.legal)
    policy = log_p.softmax(dim=1)
    change = log_p - batch.log_policy
    # Bounded, so that one card that was all but ruled out cannot overflow the ratio.
    ratio = change.gather(1, batch.card[:, None])[:, 0].clamp(max=20).exp()
    clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
    parts = {
        "loss/policy": -torch.min(ratio * batch.advantage, clipped * batch.advantage).mean(),
        "loss/value": (output.value - batch.value_target).square().mean(),
        "loss/margin": ((output.margin - batch.margin_target) / MARGIN_SCALE).square().mean(),
        "ppo/entropy": -(policy * log_p).sum(1).mean(),
        "ppo/kl": (policy * change).sum(1).mean(),
        "ppo/clip_fraction": (ratio != clipped).float().mean(),
    }
    loss = (
        parts["loss/policy"]
        + config.value_weight * parts["loss/value"]
        + config.margin_weight * parts["loss/margin"]
        - config.scheduled("entropy", step) * parts["ppo/entropy"]
    )
    if kl_weight := config.scheduled("kl", step):
        loss = loss + kl_weight * parts["ppo/kl"]
    return loss, {"loss/total": loss, **parts}
