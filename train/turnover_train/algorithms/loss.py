"""The PPO loss, with the entropy and KL terms of magnetic mirror descent."""

from dataclasses import dataclass

import torch
from torch import Tensor

from turnover_agents.networks.network import MARGIN_SCALE, Network, Output, log_policy
from turnover_agents.networks.user_network import UserNetwork
from turnover_env.errors import InputError
from turnover_train.config.keys import Config, Schedule
from turnover_train.rollout.collector import Decisions


@dataclass(frozen=True, kw_only=True)
class Minibatch:
    """What a user's `extra_loss` gets: B decisions, each from its own player's side."""

    observations: Tensor  # (B, D)
    states: Tensor  # (B, S), from seat 0; (B, 0) without `hindsight`
    action_masks: Tensor  # bool (B, 52)
    actions: Tensor  # int64 (B,)
    advantages: Tensor  # (B,), scaled to mean 0 and variance 1 over the update
    returns: Tensor  # (B,): what the value is trained toward


def extra_loss(network: Network, batch: Decisions) -> Tensor | None:
    """The loss that a user's module adds, if it has one."""
    if not (isinstance(network, UserNetwork) and hasattr(network.module, "extra_loss")):
        return None
    loss = network.module.extra_loss(
        Minibatch(
            observations=batch.features.observations,
            states=batch.features.states,
            action_masks=batch.legal,
            actions=batch.card,
            advantages=batch.advantage,
            returns=batch.value_target,
        )
    )
    if not (isinstance(loss, Tensor) and loss.ndim == 0):
        raise InputError(f"{network.config.module}'s extra_loss must return a tensor of shape ()")
    return loss.float()


def ppo_loss(
    output: Output, batch: Decisions, config: Config, schedule: Schedule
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
        - schedule.entropy * parts["ppo/entropy"]
    )
    if config.kl or config.final_kl:
        loss = loss + schedule.kl * parts["ppo/kl"]
    if output.outcome is not None and batch.outcome_target is not None:
        parts["loss/outcome"] = -(output.outcome * batch.outcome_target).sum(1).mean()
        loss = loss + config.outcome_weight * parts["loss/outcome"]
    return loss, {"loss/total": loss, **parts}
