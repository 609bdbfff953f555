"""Proximal policy optimization, with the entropy and KL terms of magnetic mirror descent."""

import torch
from torch import Tensor

from turnover_train import Algorithm, Batch, Metrics, Rollout, log_policy


class PPO(Algorithm):
    """PPO for a two-player zero-sum game. Its settings are keys of the config."""

    metric_group = "ppo"

    def advantages(self, rollout: Rollout) -> Tensor:
        """The advantage (T, N) of each decision, to the player who made it."""
        return rollout.advantages(self.config.gamma, self.config.gae_lambda)

    def targets(self, rollout: Rollout) -> Batch:
        """Each decision's behaviour policy and advantage, and a target for each value head."""
        labels = {"hidden_cards": rollout.hidden_cards} if self.network.has_extra_loss else {}
        return rollout.batch(
            **labels,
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
        return loss, metrics
