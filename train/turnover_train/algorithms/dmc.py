"""Deep Monte Carlo, as in DouZero (Zha et al., 2021): action values are regressed on returns."""

from pydantic import Field
from torch import Tensor

from turnover_train import Algorithm, AlgorithmOptions, Batch, Metrics, Output, Rollout, Turn
from turnover_train.algorithms.action_values import action_value, epsilon_greedy


class DMC(Algorithm):
    """Plays ε-greedily, and moves the value of each card played toward the return that followed.

    If a rollout ends before the episode does, the rest of the return is estimated by the value of
    the best card there.
    """

    deterministic = True
    unread_keys = "clip", "entropy", "final_entropy", "kl", "final_kl", "gae_lambda"

    class Options(AlgorithmOptions):
        epsilon: float = Field(default=0.05, ge=0, le=1)
        """The chance of a random card in training."""

    def act(self, turn: Turn) -> Output:
        """The ε-greedy policy of the network's action values."""
        output = self.predict(turn.features, turn.action_masks)
        logits = epsilon_greedy(output.logits, turn.action_masks, self.options.epsilon)
        return output._replace(logits=logits)

    def targets(self, rollout: Rollout) -> Batch:
        """Monte Carlo returns, which are the λ-returns with λ = 1."""
        return rollout.batch(**rollout.critic_targets(self.config.gamma, gae_lambda=1))

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The critic's loss, with the value of the card played in place of the position's value."""
        output = self.predict(batch["features"], batch["action_masks"])
        played = action_value(output, batch["action_masks"], batch["actions"])
        return self.critic_loss(output._replace(value=played), batch)
