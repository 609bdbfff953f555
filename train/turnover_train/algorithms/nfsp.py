"""Neural fictitious self-play (Heinrich and Silver, 2016)."""

import torch
from pydantic import Field
from torch import Tensor

from turnover_env import LAYOUT, OBSERVATION_SIZE
from turnover_env.cards import CARDS
from turnover_env.observation import encode_points, time_of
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

# To save memory, each value of a stored observation is scaled to 0..255 and kept in one byte.
_LEVELS = 255
# A player decides again at most this many decisions later, since the other may reply and then lead.
_MAX_WAIT = 3


class NFSP(Algorithm):
    """A second network learns a best response by Q-learning. The agent imitates its past play.

    The agent's network is therefore the average policy. At the start of each episode, each seat
    draws which of the two networks it will play by. Q-learning samples from a replay buffer of all
    play, and its target network is the second network as it was at the start of the update.
    """

    unread_keys = "clip", "entropy", "final_entropy", "kl", "final_kl"

    class Options(AlgorithmOptions):
        anticipation: float = Field(default=0.1, gt=0, le=1)
        """The chance that a seat plays an episode by the best response, not the average policy."""
        epsilon: float = Field(default=0.06, ge=0, le=1)
        """The best response's chance of a random card at the start. It falls to 0."""
        reservoir: int = Field(default=200_000, ge=1, le=10**7)
        """How many decisions of the best response each rank keeps, at about 630 bytes each."""
        replay: int = Field(default=100_000, ge=1, le=10**7)
        """How many of the latest decisions each rank keeps for Q-learning, at the same size."""

    def setup(self) -> None:
        self.responder = self.new_network()
        self.responder_optimizer = self.new_optimizer(self.responder)
        size = self.options.reservoir
        games = self.config.games
        device = self.device
        self.reservoir = {
            "observations": torch.zeros(size, OBSERVATION_SIZE, dtype=torch.uint8, device=device),
            "action_masks": torch.zeros(size, CARDS, dtype=torch.bool, device=device),
            "actions": torch.zeros(size, dtype=torch.int64, device=device),
        }
        # Each decision draws a random key, and the reservoir keeps those with the highest keys,
        # which are a uniform sample of all decisions. An empty slot has the key -1.
        self.keys = torch.full((size,), -1.0, dtype=torch.float64, device=device)
        # A ring buffer of columns (L, N, ...). The decisions made at time t are in row t % L.
        self.replay: dict[str, Tensor] = {}
        self.time = 0  # the number of decisions so far in each game
        # bool (N, 2): whether each seat plays its current episode by the best response.
        self.responds = torch.rand(games, 2).to(device) < self.options.anticipation
        # bool (T + 1, N): whether the best response made each of the latest decisions.
        self._responded = self.responds.new_zeros(self.config.horizon + 1, games)

    def act(self, turn: Turn) -> Output:
        """Each mover plays by the ε-greedy best response or by the average policy."""
        responds = self._choose_policies(turn)
        output = self.predict(turn.features, turn.action_masks)
        values = self.predict(turn.features, turn.action_masks, self.responder).logits
        epsilon = self.options.epsilon * (1 - self.progress)
        response = epsilon_greedy(values, turn.action_masks, epsilon)
        return output._replace(logits=torch.where(responds[:, None], response, output.logits))

    def update(self, rollout: Rollout) -> Metrics:
        """Store the rollout, train the best response, and then train the average policy."""
        rows = rollout.actions.numel()
        self._remember(rollout)
        q_metrics = self.fit(self._sample_replay(rows), self._q_loss, self.responder_optimizer)
        critic = rollout.batch(**rollout.critic_targets(self.config.gamma, self.config.gae_lambda))
        metrics = self.fit(self._sample_reservoir(rows) | {"critic": critic})
        return metrics | {"loss/q": q_metrics["loss/total"]}

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The cross-entropy to the best response's cards, and the losses of the value heads."""
        output = self.predict(batch["features"], batch["action_masks"])
        log_probs = log_policy(output.logits, batch["action_masks"])
        played = log_probs.gather(1, batch["actions"][:, None])[:, 0]
        critic = batch["critic"]
        critic_output = self.predict(critic["features"], critic["action_masks"])
        loss, metrics = self.critic_loss(critic_output, critic)
        metrics["loss/policy"] = -(batch["weights"] * played).mean()
        metrics["entropy"] = -(log_probs.exp() * log_probs).sum(1).mean()
        return loss + metrics["loss/policy"], metrics

    def _choose_policies(self, turn: Turn) -> Tensor:
        """Whether each mover plays by the best response, bool (N,). This records the choice."""
        games = len(turn.players)  # this rank's share of `config.games`
        movers = turn.players[:, None]
        drawn = torch.rand(games, device=self.device) < self.options.anticipation
        earlier = self.responds[:games].gather(1, movers)[:, 0]
        responds = torch.where(self._is_first_decision(turn.observations), drawn, earlier)
        self.responds[:games].scatter_(1, movers, responds[:, None])
        self._responded[:, :games] = torch.cat([self._responded[1:, :games], responds[None]])
        return responds

    def _is_first_decision(self, observations: Tensor) -> Tensor:
        """Whether each of `observations` (N, D) is its player's first in an episode."""
        is_first = observations[:, LAYOUT["cards_played"].start] < time_of(2)
        if self.config.episode == "match":
            # A match is in its first round only while both players still need the whole target.
            for name in "points_needed", "opponent_points_needed":
                needed = observations[:, LAYOUT[name].start]
                is_first = is_first & (needed > encode_points(self.config.target - 0.5))
        return is_first

    def _remember(self, rollout: Rollout) -> None:
        """Store the rollout's decisions in the replay buffer and the reservoir."""
        steps = len(rollout.actions)
        names = "action_masks", "actions", "players", "rewards", "dones"
        columns = {name: getattr(rollout, name)[:steps] for name in names}
        columns["observations"] = (rollout.observations[:steps] * _LEVELS).round().byte()
        self._add_to_replay(columns)
        self._add_to_reservoir(columns)

    def _add_to_replay(self, columns: dict[str, Tensor]) -> None:
        """Write `columns` (T, N, ...) over the oldest rows of the replay buffer."""
        steps, games = columns["actions"].shape
        length = max(self.options.replay // games, steps + _MAX_WAIT)
        slots = torch.arange(self.time, self.time + steps, device=self.device) % length
        for name, column in columns.items():
            if name not in self.replay:
                self.replay[name] = column.new_zeros(length, *column.shape[1:])
            self.replay[name][slots] = column
        self.time += steps

    def _add_to_reservoir(self, columns: dict[str, Tensor]) -> None:
        """Offer the best response's decisions in `columns` (T, N, ...) to the reservoir."""
        steps, num_games = columns["actions"].shape
        times, games = self._responded[:steps, :num_games].nonzero(as_tuple=True)
        keys = torch.rand(len(times), dtype=torch.float64, device=self.device)
        # The highest new key is compared with the lowest stored key, and so on down both lists.
        count = min(len(keys), len(self.keys))
        new_keys, decisions = keys.topk(count)
        old_keys, slots = self.keys.topk(count, largest=False)
        replaces = new_keys > old_keys
        decisions, slots = decisions[replaces], slots[replaces]
        self.keys[slots] = new_keys[replaces]
        for name, stored in self.reservoir.items():
            stored[slots] = columns[name][times[decisions], games[decisions]]

    def _sample_replay(self, count: int) -> Batch:
        """`count` decisions with their Q targets, drawn with replacement from the replay buffer."""
        length, num_games = self.replay["actions"].shape
        oldest = max(self.time - length, 0)
        times = torch.randint(oldest, self.time, (count,), device=self.device)
        games = torch.randint(num_games, (count,), device=self.device)
        return self._transitions(times, games)

    @torch.no_grad()
    def _transitions(self, times: Tensor, games: Tensor) -> Batch:
        """The stored decisions at `times` (B,) in `games` (B,), with their Q targets as `returns`.

        A target is the player's rewards until its own next decision, plus the value of its best
        card there. A row has the weight 0 if that next decision has not been stored yet.
        """

        def stored(name: str, times: Tensor) -> Tensor:
            column = self.replay[name]
            return column[times % len(column), games]

        seats = stored("players", times)
        rewards = stored("rewards", times)
        ended = stored("dones", times)
        next_times = times + 1
        # Skip the other player's decisions, whose rewards count against this player.
        for _ in range(_MAX_WAIT - 1):
            skips = ~ended & (next_times < self.time) & (stored("players", next_times) != seats)
            rewards = rewards - skips * stored("rewards", next_times)
            ended = ended | (skips & stored("dones", next_times))
            next_times = next_times + skips
        next_features = self.features(stored("observations", next_times) / _LEVELS)
        next_masks = stored("action_masks", next_times)
        next_values = self.predict(next_features, next_masks, self.responder).value
        return {
            "features": self.features(stored("observations", times) / _LEVELS),
            "action_masks": stored("action_masks", times),
            "actions": stored("actions", times),
            "returns": rewards + self.config.gamma * next_values * ~ended,
            "weights": ended | (next_times < self.time),
        }

    def _q_loss(self, batch: Batch) -> Tensor:
        """The squared error of the best response's value for each card played."""
        output = self.predict(batch["features"], batch["action_masks"], self.responder)
        error = action_value(output, batch["action_masks"], batch["actions"]) - batch["returns"]
        return (batch["weights"] * error.square()).mean()

    def _sample_reservoir(self, count: int) -> Batch:
        """`count` decisions, drawn from the reservoir. Their weight is 0 while it is empty."""
        filled = self.keys >= 0
        # An empty reservoir must still give a batch, since every rank takes the same steps.
        is_empty = ~filled.any()
        candidates = (filled | is_empty).nonzero()[:, 0]
        slots = candidates[torch.randint(len(candidates), (count,), device=self.device)]
        batch = {name: column[slots] for name, column in self.reservoir.items()}
        features = self.features(batch.pop("observations") / _LEVELS)
        return {"features": features, "weights": filled[slots], **batch}
