"""Deep Monte Carlo, as in DouZero (Zha et al., 2021): action values are regressed on returns."""

from pydantic import Field
from torch import Tensor

from turnover_train import Algorithm, AlgorithmOptions, Batch, Metrics, Output, Rollout, Turn
from turnover_train.algorithms.action_values import action_value, epsilon_greedy


class DMC(Algorithm):
    """Plays ε-greedily, and moves the value of each card played toward the return that followed.

    Where a rollout ends before the episode does, the best card's value stands in for the rest.
    """

    deterministic = True
    unread_keys = "clip", "entropy", "final_entropy", "kl", "final_kl", "gae_lambda"

    class Options(AlgorithmOptions):
        epsilon: float = Field(default=0.05, ge=0, le=1)
        """The chance of a random card in training."""

    def act(self, turn: Turn) -> Output:
        output = self.predict(turn.features, turn.action_masks)
        logits = epsilon_greedy(output.logits, turn.action_masks, self.options.epsilon)
        return output._replace(logits=logits)

    def targets(self, rollout: Rollout) -> Batch:
        return rollout.batch(**rollout.critic_targets(self.config.gamma, gae_lambda=1))

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        output = self.predict(batch["features"], batch["action_masks"])
        played = action_value(output, batch["action_masks"], batch["actions"])
        return self.critic_loss(output._replace(value=played), batch)
