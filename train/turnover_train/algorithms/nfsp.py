"""Neural fictitious self-play (Heinrich and Silver, 2016)."""

import torch
from pydantic import Field
from torch import Tensor

from turnover_env import OBSERVATION_SIZE
from turnover_train import (
    Algorithm,
    AlgorithmOptions,
    Batch,
    Metrics,
    Output,
    Rollout,
    Turn,
    log_policy,
)
from turnover_train.algorithms.action_values import action_value, epsilon_greedy

_LEVELS = 255  # the reservoir keeps each value of an observation in one byte


class NFSP(Algorithm):
    """A second network learns a best response by Q-learning. The agent imitates its past play.

    Q-learning uses each rollout once, with the weights that played it as the target network. A
    rollout holds thousands of games, so there is no replay buffer.
    """

    class Options(AlgorithmOptions):
        anticipation: float = Field(default=0.1, gt=0, le=1)
        """The share of the seats that play the best response, and not the average policy."""
        epsilon: float = Field(default=0.06, ge=0, le=1)
        """The best response's chance of a random card."""
        reservoir: int = Field(default=200_000, ge=1, le=10**7)
        """Decisions of the best response that each rank keeps, at about 630 bytes each."""

    def setup(self) -> None:
        self.responder = self.new_network()
        self.responder_optimizer = self.new_optimizer(self.responder)
        size, device = self.options.reservoir, self.device
        self.reservoir = {
            "observations": torch.zeros(size, OBSERVATION_SIZE, dtype=torch.uint8, device=device),
            "action_masks": torch.zeros(size, 52, dtype=torch.bool, device=device),
            "actions": torch.zeros(size, dtype=torch.int64, device=device),
        }
        # Each decision draws a key, and the reservoir keeps the highest: a uniform sample of all.
        self.keys = torch.full((size,), -1.0, dtype=torch.float64, device=device)
        self._responds = torch.rand(self.config.games, 2).to(device) < self.options.anticipation
        self._responds[0] = True  # so that the reservoir is never empty

    def act(self, turn: Turn) -> Output:
        average = self.predict(turn.features, turn.action_masks).logits
        output = self.predict(turn.features, turn.action_masks, self.responder)
        best = epsilon_greedy(output.logits, turn.action_masks, self.options.epsilon)
        logits = torch.where(self._is_responding(turn.players)[:, None], best, average)
        return output._replace(logits=logits)

    def update(self, rollout: Rollout) -> Metrics:
        response = self.fit(self._q_targets(rollout), self._q_loss, self.responder_optimizer)
        self._remember(rollout)
        return self.fit(self._recall(rollout.actions.numel())) | {"loss/q": response["loss/total"]}

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The average policy's cross-entropy to the best response's cards."""
        output = self.predict(batch["features"], batch["action_masks"])
        log_probs = log_policy(output.logits, batch["action_masks"])
        loss = -log_probs.gather(1, batch["actions"][:, None]).mean()
        return loss, {"entropy": -(log_probs.exp() * log_probs).sum(1).mean()}

    def _is_responding(self, players: Tensor) -> Tensor:
        """Whether each of `players` (..., N) plays the best response."""
        return self._responds[torch.arange(players.shape[-1], device=self.device), players]

    def _q_targets(self, rollout: Rollout) -> Batch:
        """Each player's rewards until its own next decision, plus its best card's value there."""
        movers = rollout.players[:, :, None] == torch.arange(2, device=self.device)  # (T + 1, N, 2)
        values = self.config.gamma * rollout.values[:, :, None]
        # For both seats (N, 2): the return from here on, and whether the rollout shows it.
        ahead, known = values[-1] * movers[-1], movers[-1]
        returns, weights = torch.empty_like(rollout.rewards), torch.empty_like(rollout.rewards)
        for t in reversed(range(len(returns))):
            done, reward = rollout.dones[t, :, None], rollout.rewards[t, :, None]
            ahead, known = ahead * ~done + torch.where(movers[t], reward, -reward), known | done
            returns[t], weights[t] = (ahead * movers[t]).sum(1), (known & movers[t]).any(1)
            ahead, known = torch.where(movers[t], values[t], ahead), known | movers[t]
        return rollout.batch(returns=returns, weights=weights)

    def _q_loss(self, batch: Batch) -> Tensor:
        output = self.predict(batch["features"], batch["action_masks"], self.responder)
        error = action_value(output, batch["action_masks"], batch["actions"]) - batch["returns"]
        return (batch["weights"] * error.square()).mean()

    def _remember(self, rollout: Rollout) -> None:
        """Offer the reservoir every card that the best response preferred."""
        times, games = self._is_responding(rollout.players[:-1]).nonzero(as_tuple=True)
        keys = torch.rand(len(times), dtype=torch.float64, device=self.device)
        keys, new = keys.topk(min(len(keys), len(self.keys)))
        lowest, slots = self.keys.topk(len(keys), largest=False)
        keys, new, slots = (x[keys > lowest] for x in (keys, new, slots))
        rows = times[new], games[new]
        self.keys[slots] = keys
        self.reservoir["observations"][slots] = (
            (rollout.observations[rows] * _LEVELS).round().byte()
        )
        self.reservoir["action_masks"][slots] = rollout.action_masks[rows]
        self.reservoir["actions"][slots] = rollout.log_probs[rows].argmax(dim=1)

    def _recall(self, count: int) -> Batch:
        """`count` decisions, drawn from the reservoir with replacement."""
        filled = (self.keys >= 0).nonzero()[:, 0]
        slots = filled[torch.randint(len(filled), (count,), device=self.device)]
        batch = {name: column[slots] for name, column in self.reservoir.items()}
        return {"features": self.features(batch.pop("observations") / _LEVELS), **batch}
