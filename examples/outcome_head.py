"""Fits an outcome head to a trained network, and leaves its play exactly as it was.

The head of `champion-1` comes from this, run from the project's root:

    turnover train examples/outcome_head.toml
"""

from torch import Tensor

from turnover_train import Algorithm, Batch, Metrics, Rollout


class OutcomeHead(Algorithm):
    def setup(self) -> None:
        self.network.requires_grad_(False)
        head = self.network.get_submodule("outcome").requires_grad_(True)
        self.head_optimizer = self.new_optimizer(head)

    def update(self, rollout: Rollout) -> Metrics:
        targets = rollout.critic_targets(self.config.gamma, self.config.gae_lambda)
        return self.fit(rollout.batch(outcomes=targets["outcomes"]), optimizer=self.head_optimizer)

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        return self.critic_loss(self.predict(batch["features"], batch["action_masks"]), batch)
