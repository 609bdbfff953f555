"""Proximal policy optimization, with the entropy and KL terms of magnetic mirror descent."""

from dataclasses import dataclass

import torch
from torch import Tensor

from turnover_agents.networks.network import MARGIN_SCALE, log_policy
from turnover_agents.networks.user_network import UserNetwork
from turnover_env.errors import InputError
from turnover_train.algorithms.advantages import advantages, outcome_targets
from turnover_train.algorithms.base import Algorithm, Metrics
from turnover_train.rollout.rollout import Batch, Rollout
from turnover_train.runtime.hardware import arithmetic


@dataclass(frozen=True, kw_only=True)
class Minibatch:
    """What a user's `extra_loss` gets: B decisions, each from its own player's side."""

    observations: Tensor  # (B, D)
    states: Tensor  # (B, S), from seat 0; (B, 0) without `hindsight`
    action_masks: Tensor  # bool (B, 52)
    actions: Tensor  # int64 (B,)
    advantages: Tensor  # (B,), scaled to mean 0 and variance 1 over the update
    returns: Tensor  # (B,): what the value is trained toward


class PPO(Algorithm):
    """PPO for a two-player zero-sum game. Its settings are keys of the config."""

    def advantages(self, rollout: Rollout) -> Tensor:
        """The advantage (T, N) of each decision, to the player who made it."""
        r, gamma, gae_lambda = rollout, self.config.gamma, self.config.gae_lambda
        return advantages(
            r.rewards, r.values, r.players, r.dones, gamma=gamma, gae_lambda=gae_lambda
        )

    def targets(self, rollout: Rollout) -> Batch:
        """Each decision's behaviour policy and advantage, and a target for each value head."""
        r, gae_lambda, advantage = rollout, self.config.gae_lambda, self.advantages(rollout)
        margin_error = advantages(
            r.final_margins, r.margins, r.players, r.round_dones, gamma=1.0, gae_lambda=gae_lambda
        )
        # In games that do not train the critic, each target is the prediction itself.
        targets = {
            "returns": r.values[:-1] + advantage * r.trains_critic,
            "margins": r.margins[:-1] + margin_error * r.trains_critic,
        }
        if r.outcomes is not None:
            outcomes = outcome_targets(
                r.final_margins, r.outcomes, r.players, r.round_dones, gae_lambda=gae_lambda
            )
            targets["outcomes"] = torch.where(r.trains_critic[:, None], outcomes, r.outcomes[:-1])
        return rollout.batch(log_probs=r.log_probs, advantages=advantage, **targets)

    def update(self, rollout: Rollout) -> Metrics:
        """Scale the advantages to mean 0 and variance 1, then take the gradient steps."""
        batch = self.targets(rollout)
        mean, variance = self.moments(batch["advantages"])
        _, return_variance = self.moments(batch["returns"])
        batch["advantages"] = (batch["advantages"] - mean) / (variance.sqrt() + 1e-8)
        explained = 1 - variance / (return_variance + 1e-12)
        return self.fit(batch) | {"ppo/explained_variance": explained.float()}

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The clipped policy loss, the losses of the value heads, and the regularizers."""
        config, advantage = self.config, batch["advantages"]
        output = self.predict(batch["features"], batch["action_masks"])
        extra = self._extra_loss(batch)
        log_probs = log_policy(output.logits, batch["action_masks"])
        policy = log_probs.softmax(dim=1)
        change = log_probs - batch["log_probs"]
        # Bounded, so that a card of almost no probability cannot overflow the ratio.
        ratio = change.gather(1, batch["actions"][:, None])[:, 0].clamp(max=20).exp()
        clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
        metrics = {
            "loss/policy": -torch.min(ratio * advantage, clipped * advantage).mean(),
            "loss/value": (output.value - batch["returns"]).square().mean(),
            "loss/margin": ((output.margin - batch["margins"]) / MARGIN_SCALE).square().mean(),
            "ppo/entropy": -(policy * log_probs).sum(1).mean(),
            "ppo/kl": (policy * change).sum(1).mean(),
            "ppo/clip_fraction": (ratio != clipped).float().mean(),
        }
        loss = (
            metrics["loss/policy"]
            + config.value_weight * metrics["loss/value"]
            + config.margin_weight * metrics["loss/margin"]
            - self.schedule.entropy * metrics["ppo/entropy"]
        )
        if config.kl or config.final_kl:
            loss = loss + self.schedule.kl * metrics["ppo/kl"]
        if output.outcome is not None:
            metrics["loss/outcome"] = -(output.outcome * batch["outcomes"]).sum(1).mean()
            loss = loss + config.outcome_weight * metrics["loss/outcome"]
        if extra is not None:
            metrics["loss/extra"], loss = extra, loss + extra
        return loss, metrics

    def _extra_loss(self, batch: Batch) -> Tensor | None:
        """The loss that a user's module adds, if it has one."""
        network = self.network
        if not (isinstance(network, UserNetwork) and hasattr(network.module, "extra_loss")):
            return None
        names = "action_masks", "actions", "advantages", "returns"
        seen, states, *_ = batch["features"]
        minibatch = Minibatch(observations=seen, states=states, **{n: batch[n] for n in names})
        with arithmetic(self.config.precision, network.device):
            loss = network.module.extra_loss(minibatch)
        if not (isinstance(loss, Tensor) and loss.ndim == 0):
            raise InputError(f"{self.config.module}'s extra_loss must return a tensor of shape ()")
        return loss.float()
