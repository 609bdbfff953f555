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
    """R-NaD, with NeuRD as the policy's loss."""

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
            previous, current = self.anchors
            previous.load_state_dict(current.state_dict())
            current.load_state_dict(self.network.state_dict())
        return metrics

    def anchor_log_probs(self, rollout: Rollout) -> Tensor:
        """The regularization policy's log-probabilities (T * N, 52) for the rollout's decisions."""
        rows = rollout.batch()
        features, masks = rows["features"], rows["action_masks"]
        previous, current = (
            log_policy(self.predict(features, masks, anchor).logits, masks)
            for anchor in self.anchors
        )
        # It moves from the previous policy to the current one over the first half of each period.
        period = self.options.period
        blend = min(1.0, 2 * (self.updates % period) / period)
        return previous.lerp(current, blend)

    @torch.no_grad()
    def targets(self, rollout: Rollout) -> Batch:
        """The advantage of every card, and the critic's targets, in the regularized game."""
        gamma = self.config.gamma
        trace = self.config.gae_lambda
        log_probs = rollout.log_probs[:-1]  # (T, N, 52)
        anchor_log_probs = self.anchor_log_probs(rollout).view_as(log_probs)
        costs = self.options.eta * (log_probs - anchor_log_probs) * rollout.action_masks[:-1]

        played = rollout.actions[:, :, None]  # (T, N, 1)
        played_cost = costs.gather(2, played)[:, :, 0]
        regularized = rollout._replace(rewards=rollout.rewards - played_cost)
        # Every card's cost is known. The rest of its value is sampled for the played card only, so
        # it is divided by that card's probability.
        sampled = (regularized.advantages(gamma, trace) + played_cost)[:, :, None]
        played_probability = log_probs.gather(2, played).exp()
        card_values = (-costs).scatter_add(2, played, sampled / played_probability)
        advantages = card_values - (log_probs.exp() * card_values).sum(2, keepdim=True)
        advantages = advantages.clamp(-self.options.clip, self.options.clip)
        return rollout.batch(advantages=advantages, **regularized.critic_targets(gamma, trace))

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """NeuRD's loss, which moves each logit by its card's advantage, and the critic's loss."""
        masks = batch["action_masks"]
        advantages = batch["advantages"]
        output = self.predict(batch["features"], masks)
        logits = output.logits * masks
        centred = logits - logits.sum(1, keepdim=True) / masks.sum(1, keepdim=True)
        # A logit that has passed the threshold may only move back toward the mean.
        may_move = masks & (centred * advantages.sign() < self.options.threshold)
        critic_loss, metrics = self.critic_loss(output, batch)
        return critic_loss - (centred * advantages * may_move).sum(1).mean(), metrics
