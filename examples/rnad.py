"""Regularized Nash dynamics (Perolat et al., 2022), on the public interface for algorithms.

Each player pays for straying from a regularization policy, and gains what the other pays. NeuRD
moves toward the one equilibrium of that game, which then becomes the next regularization policy.
The games are on-policy, so GAE takes the place of V-trace. From the project's root:

    turnover train small --set algorithm=examples.rnad:RNaD
"""

from copy import deepcopy

import torch
from pydantic import Field
from torch import Tensor

from turnover_train import Algorithm, AlgorithmOptions, Batch, Metrics, Rollout, log_policy


class RNaD(Algorithm):
    class Options(AlgorithmOptions):
        eta: float = Field(default=0.2, gt=0)
        """Weight of the log-ratio to the regularization policy, in the reward."""
        period: int = Field(default=10, ge=1)
        """Updates between two changes of that policy."""
        threshold: float = Field(default=5.0, gt=0)
        """A logit is pushed no further than this from the mean of the legal cards."""
        clip: float = Field(default=10.0, gt=0)
        """The limit on an importance-weighted advantage."""

    def setup(self) -> None:
        # The previous regularization policy and the current one.
        self.anchors = [deepcopy(self.network).requires_grad_(False) for _ in range(2)]
        self.updates = 0

    def update(self, rollout: Rollout) -> Metrics:
        metrics = super().update(rollout)
        self.updates += 1
        if self.updates % self.options.period == 0:
            self.anchors[0].load_state_dict(self.anchors[1].state_dict())
            self.anchors[1].load_state_dict(self.network.state_dict())
        return metrics

    @torch.no_grad()
    def targets(self, rollout: Rollout) -> Batch:
        options, gamma, trace = self.options, self.config.gamma, self.config.gae_lambda
        rows, log_probs = rollout.batch(), rollout.log_probs[:-1]
        features, masks = rows["features"], rows["action_masks"]
        old, new = (
            log_policy(self.predict(features, masks, n).logits, masks) for n in self.anchors
        )
        blend = min(1.0, 2 * (self.updates % options.period) / options.period)
        anchor = old.lerp(new, blend).view_as(log_probs)
        costs = options.eta * (log_probs - anchor) * rollout.action_masks[:-1]

        played = rollout.actions[:, :, None]
        paid = costs.gather(2, played)[:, :, 0]
        game = rollout._replace(rewards=rollout.rewards - paid)
        # Every card's cost is known. The rest of its value is sampled, for the played card only.
        sampled = (game.advantages(gamma, trace) + paid)[:, :, None]
        values = (-costs).scatter_add(2, played, sampled / log_probs.gather(2, played).exp())
        advantages = values - (log_probs.exp() * values).sum(2, keepdim=True)
        advantages = advantages.clamp(-options.clip, options.clip)
        return rollout.batch(advantages=advantages, **game.critic_targets(gamma, trace))

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        masks, force = batch["action_masks"], batch["advantages"]
        output = self.predict(batch["features"], masks)
        logits = output.logits * masks
        logits = logits - logits.sum(1, keepdim=True) / masks.sum(1, keepdim=True)
        may_move = masks & (logits * force.sign() < self.options.threshold)
        critic, metrics = self.critic_loss(output, batch)
        return critic - (logits * force * may_move).sum(1).mean(), metrics
