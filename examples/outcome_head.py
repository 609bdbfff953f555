"""Fits an outcome head to a trained network, and leaves its play exactly as it was.

The head of `champion-1` was made with this command, run from the project's root:

    turnover train examples/outcome_head.toml
"""

from torch import Tensor

from turnover_train import Algorithm, Batch, Metrics, Rollout


class OutcomeHead(Algorithm):
    """Freezes the whole network except the outcome head, and trains that."""

    def setup(self) -> None:
        self.network.requires_grad_(False)
        head = self.network.get_submodule("outcome").requires_grad_(True)
        self.head_optimizer = self.new_optimizer(head)

    def update(self, rollout: Rollout) -> Metrics:
        targets = rollout.critic_targets(self.config.gamma, self.config.gae_lambda)
        batch = rollout.batch(outcomes=targets["outcomes"])
        return self.fit(batch, optimizer=self.head_optimizer)

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        output = self.predict(batch["features"], batch["action_masks"])
        return self.critic_loss(output, batch)
