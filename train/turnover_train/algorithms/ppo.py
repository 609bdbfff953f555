"""Proximal policy optimization, with the entropy and KL terms of magnetic mirror descent."""

from dataclasses import dataclass

import torch
from torch import Tensor

from turnover_env.errors import InputError
from turnover_train import Algorithm, Batch, Metrics, Rollout, log_policy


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

    metric_group = "ppo"

    def advantages(self, rollout: Rollout) -> Tensor:
        """The advantage (T, N) of each decision, to the player who made it."""
        return rollout.advantages(self.config.gamma, self.config.gae_lambda)

    def targets(self, rollout: Rollout) -> Batch:
        """Each decision's behaviour policy and advantage, and a target for each value head."""
        return rollout.batch(
            log_probs=rollout.log_probs,
            advantages=self.advantages(rollout),
            **rollout.critic_targets(self.config.gamma, self.config.gae_lambda),
        )

    def update(self, rollout: Rollout) -> Metrics:
        """Scale the advantages to mean 0 and variance 1, then take the gradient steps."""
        batch = self.targets(rollout)
        mean, variance = self.moments(batch["advantages"])
        _, return_variance = self.moments(batch["returns"])
        batch["advantages"] = (batch["advantages"] - mean) / (variance.sqrt() + 1e-8)
        explained = 1 - variance / (return_variance + 1e-12)
        return self.fit(batch) | {"explained_variance": explained.float()}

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
        loss, metrics = self.critic_loss(output, batch)
        metrics |= {
            "loss/policy": -torch.min(ratio * advantage, clipped * advantage).mean(),
            "entropy": -(policy * log_probs).sum(1).mean(),
            "kl": (policy * change).sum(1).mean(),
            "clip_fraction": (ratio != clipped).float().mean(),
        }
        loss = loss + metrics["loss/policy"] - self.schedule.entropy * metrics["entropy"]
        if config.kl or config.final_kl:
            loss = loss + self.schedule.kl * metrics["kl"]
        if extra is not None:
            metrics["loss/extra"], loss = extra, loss + extra
        return loss, metrics

    def _extra_loss(self, batch: Batch) -> Tensor | None:
        """The loss that a user's module adds, if it has one."""
        extra_loss = getattr(getattr(self.network, "module", None), "extra_loss", None)
        if extra_loss is None:
            return None
        names = "action_masks", "actions", "advantages", "returns"
        seen, states, *_ = batch["features"]
        minibatch = Minibatch(observations=seen, states=states, **{n: batch[n] for n in names})
        with self.autocast():
            loss = extra_loss(minibatch)
        if not (isinstance(loss, Tensor) and loss.ndim == 0):
            raise InputError(f"{self.config.module}'s extra_loss must return a tensor of shape ()")
        return loss.float()
