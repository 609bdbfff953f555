"""Magnetic mirror descent with a moving magnet (Sokota et al., 2023), as a change to PPO.

PPO's entropy bonus pulls the policy toward uniform play. This adds a pull toward a slow average of
the policy's own past weights, which damps the cycles of self-play. From the project's root:

    turnover train small --set algorithm=examples.moving_magnet:MovingMagnet
"""

from copy import deepcopy

import torch
from pydantic import Field
from torch import Tensor

from turnover_train import PPO, AlgorithmOptions, Batch, Metrics, Rollout, log_policy


class MovingMagnet(PPO):
    """PPO with a penalty for the KL divergence from the magnet, an average of past networks."""

    class Options(AlgorithmOptions):
        pull: float = Field(default=0.1, ge=0)
        """Weight of KL(policy ‖ magnet) in the loss."""
        rate: float = Field(default=0.05, gt=0, le=1)
        """The share of the way to the policy's weights that the magnet moves in each update."""

    def setup(self) -> None:
        # An attribute, so checkpoints hold it and a resumed run continues exactly.
        self.magnet = deepcopy(self.network).requires_grad_(False)

    def update(self, rollout: Rollout) -> Metrics:
        metrics = super().update(rollout)
        pairs = zip(self.magnet.parameters(), self.network.parameters(), strict=True)
        for magnet_weight, policy_weight in pairs:
            magnet_weight.lerp_(policy_weight.detach(), self.options.rate)
        return metrics

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        loss, metrics = super().loss(batch)
        features, masks = batch["features"], batch["action_masks"]
        log_probs = log_policy(self.predict(features, masks).logits, masks)
        with torch.no_grad():
            magnet_log_probs = log_policy(self.predict(features, masks, self.magnet).logits, masks)
        kl = (log_probs.exp() * (log_probs - magnet_log_probs)).sum(1).mean()
        return loss + self.options.pull * kl, metrics | {"magnet/kl": kl}
