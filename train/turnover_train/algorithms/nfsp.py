"""Neural fictitious self-play (Heinrich and Silver, 2016)."""

import torch
from pydantic import Field
from torch import Tensor

from turnover_env import LAYOUT, OBSERVATION_SIZE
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

_LEVELS = 255  # the memories keep each value of an observation in one byte
_MAX_WAIT = 3  # decisions until the same player's next: the other may reply and then lead


class NFSP(Algorithm):
    """A second network learns a best response by Q-learning. The agent imitates its past play.

    At the start of each episode, each seat draws which of the two it plays. Q-learning samples a
    replay buffer of all play, and the weights that an update begins with are its target network.
    """

    unread_keys = "clip", "entropy", "final_entropy", "kl", "final_kl"

    class Options(AlgorithmOptions):
        anticipation: float = Field(default=0.1, gt=0, le=1)
        """The chance that a seat plays an episode by the best response, not the average policy."""
        epsilon: float = Field(default=0.06, ge=0, le=1)
        """The best response's chance of a random card at the start. It falls to 0."""
        reservoir: int = Field(default=200_000, ge=1, le=10**7)
        """Decisions of the best response that each rank keeps, at about 630 bytes each."""
        replay: int = Field(default=100_000, ge=1, le=10**7)
        """The latest decisions that each rank keeps for Q-learning, at the same size."""

    def setup(self) -> None:
        self.responder = self.new_network()
        self.responder_optimizer = self.new_optimizer(self.responder)
        size, games, device = self.options.reservoir, self.config.games, self.device
        self.reservoir = {
            "observations": torch.zeros(size, OBSERVATION_SIZE, dtype=torch.uint8, device=device),
            "action_masks": torch.zeros(size, 52, dtype=torch.bool, device=device),
            "actions": torch.zeros(size, dtype=torch.int64, device=device),
        }
        # Each decision draws a key, and the reservoir keeps the highest: a uniform sample of all.
        self.keys = torch.full((size,), -1.0, dtype=torch.float64, device=device)
        self.replay: dict[str, Tensor] = {}  # columns (L, N, ...); time t is in row t % L
        self.time = 0  # decisions so far in each game
        self.responds = torch.rand(games, 2).to(device) < self.options.anticipation  # by seat
        # Whether the best response made each of the latest T + 1 decisions in each game.
        self._responded = self.responds.new_zeros(self.config.horizon + 1, games)

    def act(self, turn: Turn) -> Output:
        games, movers = len(turn.players), turn.players[:, None]
        drawn = torch.rand(games, device=self.device) < self.options.anticipation
        earlier = self.responds[:games].gather(1, movers)[:, 0]
        responds = torch.where(self._is_first_decision(turn.observations), drawn, earlier)
        self.responds[:games].scatter_(1, movers, responds[:, None])
        self._responded[:, :games] = torch.cat([self._responded[1:, :games], responds[None]])

        output = self.predict(turn.features, turn.action_masks)
        values = self.predict(turn.features, turn.action_masks, self.responder).logits
        best = epsilon_greedy(values, turn.action_masks, self.options.epsilon * (1 - self.progress))
        return output._replace(logits=torch.where(responds[:, None], best, output.logits))

    def update(self, rollout: Rollout) -> Metrics:
        rows = rollout.actions.numel()
        self._remember(rollout)
        response = self.fit(self._q_targets(rows), self._q_loss, self.responder_optimizer)
        critic = rollout.batch(**rollout.critic_targets(self.config.gamma, self.config.gae_lambda))
        return self.fit(self._recall(rows) | {"critic": critic}) | {
            "loss/q": response["loss/total"]
        }

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The average policy's cross-entropy to the best response's cards, and the heads' loss."""
        output = self.predict(batch["features"], batch["action_masks"])
        log_probs = log_policy(output.logits, batch["action_masks"])
        played = log_probs.gather(1, batch["actions"][:, None])[:, 0]
        critic = batch["critic"]
        loss, metrics = self.critic_loss(
            self.predict(critic["features"], critic["action_masks"]), critic
        )
        metrics["loss/policy"] = -(batch["weights"] * played).mean()
        metrics["entropy"] = -(log_probs.exp() * log_probs).sum(1).mean()
        return loss + metrics["loss/policy"], metrics

    def _is_first_decision(self, observations: Tensor) -> Tensor:
        """Whether each of `observations` (N, D) is its player's first in an episode."""
        is_first = observations[:, LAYOUT["cards_played"].start] < time_of(2)
        if self.config.episode == "match":
            for name in "points_needed", "opponent_points_needed":
                needed = observations[:, LAYOUT[name].start]
                is_first = is_first & (needed > encode_points(self.config.target - 0.5))
        return is_first

    def _remember(self, rollout: Rollout) -> None:
        """Keep every decision for replay, and offer the best response's to the reservoir."""
        steps, games = rollout.actions.shape
        names = "action_masks", "actions", "players", "rewards", "dones"
        columns = {name: getattr(rollout, name)[:steps] for name in names}
        columns["observations"] = (rollout.observations[:steps] * _LEVELS).round().byte()
        length = max(self.options.replay // games, steps + _MAX_WAIT)
        slots = torch.arange(self.time, self.time + steps, device=self.device) % length
        for name, column in columns.items():
            if name not in self.replay:
                self.replay[name] = column.new_zeros(length, *column.shape[1:])
            self.replay[name][slots] = column
        self.time += steps

        times, games = self._responded[:steps, :games].nonzero(as_tuple=True)
        keys = torch.rand(len(times), dtype=torch.float64, device=self.device)
        keys, new = keys.topk(min(len(keys), len(self.keys)))
        lowest, slots = self.keys.topk(len(keys), largest=False)
        keys, new, slots = (x[keys > lowest] for x in (keys, new, slots))
        self.keys[slots] = keys
        for name, store in self.reservoir.items():
            store[slots] = columns[name][times[new], games[new]]

    def _q_targets(self, count: int) -> Batch:
        """`count` decisions, drawn from the replay buffer with replacement."""
        length, games = self.replay["actions"].shape
        times = torch.randint(max(self.time - length, 0), self.time, (count,), device=self.device)
        return self._transitions(times, torch.randint(games, (count,), device=self.device))

    @torch.no_grad()
    def _transitions(self, times: Tensor, games: Tensor) -> Batch:
        """Each player's rewards until its own next decision, plus its best card's value there.

        `times` and `games` are (B,). The weight is 0 where that decision has not been stored yet.
        """

        def at(name: str, times: Tensor) -> Tensor:
            return self.replay[name][times % len(self.replay[name]), games]

        seat, returns, ends = at("players", times), at("rewards", times), at("dones", times)
        following = times + 1
        for _ in range(_MAX_WAIT - 1):
            waits = ~ends & (following < self.time) & (at("players", following) != seat)
            returns = returns - waits * at("rewards", following)
            ends, following = ends | (waits & at("dones", following)), following + waits
        features = self.features(at("observations", following) / _LEVELS)
        later = self.predict(features, at("action_masks", following), self.responder).value
        return {
            "features": self.features(at("observations", times) / _LEVELS),
            "action_masks": at("action_masks", times),
            "actions": at("actions", times),
            "returns": returns + self.config.gamma * later * ~ends,
            "weights": ends | (following < self.time),
        }

    def _q_loss(self, batch: Batch) -> Tensor:
        output = self.predict(batch["features"], batch["action_masks"], self.responder)
        error = action_value(output, batch["action_masks"], batch["actions"]) - batch["returns"]
        return (batch["weights"] * error.square()).mean()

    def _recall(self, count: int) -> Batch:
        """`count` decisions, drawn from the reservoir. Their weight is 0 while it is empty."""
        filled = self.keys >= 0
        slots = (filled | ~filled.any()).nonzero()[:, 0]
        slots = slots[torch.randint(len(slots), (count,), device=self.device)]
        batch = {name: column[slots] for name, column in self.reservoir.items()}
        features = self.features(batch.pop("observations") / _LEVELS)
        return {"features": features, "weights": filled[slots], **batch}
