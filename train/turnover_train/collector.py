"""Plays games with the current policy, and turns them into training data."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turnover_agents.network import MARGIN_SCALE, Network, Output, log_policy
from turnover_agents.network_agent import sample
from turnover_env import BatchEnv
from turnover_train.advantages import advantages
from turnover_train.config import Config
from turnover_train.hardware import arithmetic
from turnover_train.opponents import Opponents
from turnover_train.stopwatch import Stopwatch


class Decisions(NamedTuple):
    """B decisions of the learner. Every figure is from the side of the player who decided."""

    features: Any  # as the network's `features` makes them
    legal: Tensor  # bool (B, 52)
    card: Tensor  # int64 (B,)
    log_policy: Tensor  # (B, 52), as it was when the card was chosen
    advantage: Tensor  # (B,)
    value_target: Tensor  # (B,)
    margin_target: Tensor  # (B,)

    def rows(self, index: Tensor) -> "Decisions":
        features = self.features._make(field.index_select(0, index) for field in self.features)
        _, *rest = self
        return Decisions(features, *(field.index_select(0, index) for field in rest))


class _Outcome(NamedTuple):
    """What came of each game's decision, up to the learner's next one. All are (N,)."""

    reward: np.ndarray  # seat 0's
    done: np.ndarray
    margin: np.ndarray  # seat 0's final margin if a round ended, else 0
    round_done: np.ndarray


class Collector:
    """One rank's games. They run on from one call of `collect` to the next."""

    def __init__(self, config: Config, games: int, network: Network, seed: int) -> None:
        self._config = config
        self._network = network
        self._device = network.device
        self._env = BatchEnv(
            games,
            episode=config.episode,
            reward=config.reward,
            target=config.target,
            stake=config.stake,
            **asdict(config.size),
        )
        self._step = self._env.reset(seed=seed)
        self.opponents = Opponents(config, games, network)
        self._reward_unit = {"win": 1, "tricks": MARGIN_SCALE, "stake": config.stake}[config.reward]
        self._cards_played = 0
        # Filled anew by each call: allocating this much every time costs page faults.
        first = self._look()
        self._features = first._make(x.new_empty(config.horizon, *x.shape) for x in first)

    def state(self) -> dict[str, Tensor]:
        """The games in progress."""
        arrays = self._env.snapshot()
        arrays["keys"] = arrays["keys"].view(np.int64)  # torch cannot send uint64 between ranks
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self._step = self._env.restore({name: t.numpy() for name, t in tensors.items()})

    @torch.no_grad()
    def collect(
        self, step: int, rng: np.random.Generator, clock: Stopwatch
    ) -> tuple[Decisions, int]:
        """`horizon` decisions in each game, valid until the next call, and the cards played."""
        self._cards_played = 0
        self.opponents.take_seats(step)
        self.opponents.seed(int(rng.integers(2**63)))
        self._advance(None, clock)
        players, outputs, choices, outcomes = [], [], [], []
        for t in range(self._config.horizon):
            with clock("inference"):
                features = self._look()
                for store, field in zip(self._features, features, strict=True):
                    store[t] = field
                legal = torch.from_numpy(self._step.action_mask != 0).to(self._device)
                output = self._think(features, legal)
                # A diverged network must still pick legal cards, for the loss check to report it.
                log_p = log_policy(output.logits.nan_to_num().clamp(-1e6, 1e6), legal)
                cards = sample(log_p.softmax(dim=1).cpu().numpy(), rng)
            players.append(self._step.player)
            outputs.append(output)
            choices.append((legal, torch.from_numpy(cards).to(self._device), log_p))
            outcomes.append(self._advance(cards, clock))
        with clock("inference"):
            players.append(self._step.player)
            outputs.append(self._think(self._look()))
        with clock("learning"):
            targets = self._targets(np.stack(players), outputs, outcomes)
            decisions = Decisions(
                self._features._make(store.flatten(0, 1) for store in self._features),
                *(torch.cat(field) for field in zip(*choices, strict=True)),
                *(torch.from_numpy(target).flatten().to(self._device) for target in targets),
            )
        return decisions, self._cards_played

    def _look(self) -> Any:
        arrays = [self._step.observation]
        if self._config.hindsight and (secrets := self._network.secrets(self._env)) is not None:
            arrays.append(secrets)
        return self._network.features(*(torch.from_numpy(a).to(self._device) for a in arrays))

    def _think(self, features: Any, legal: Tensor | None = None) -> Output:
        with arithmetic(self._config.precision, self._device):
            return self._network(features, legal)

    def _advance(self, cards: np.ndarray | None, clock: Stopwatch) -> _Outcome:
        """Play the learner's `cards` (N,), if any, then opponents' until it has every turn."""
        n = self._env.num_games
        reward, margin = np.zeros((2, n), np.float32)
        done, round_done = np.zeros((2, n), bool)
        turn = np.ones(n, bool)
        while True:
            if cards is not None:
                with clock("env"):
                    self._step = step = self._env.step(cards, where=turn)
                self._cards_played += int(turn.sum())
                # Nothing is paid in a new round before both have played, so all of this belongs
                # to the round in which the learner decided.
                reward += step.reward[:, 0]
                margin += (step.tricks[:, 0] - step.tricks[:, 1]) * step.round_done
                done |= step.done
                round_done |= step.round_done
            turn = self.opponents.to_move(self._step)
            if not turn.any():
                return _Outcome(reward / self._reward_unit, done, margin, round_done)
            with clock("inference"):
                cards = self.opponents.act(self._step, turn)

    def _targets(
        self, players: np.ndarray, outputs: list[Output], outcomes: list[_Outcome]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Advantages, value targets and margin targets, each (T, N); `players` is (T + 1, N)."""
        values = torch.stack([output.value for output in outputs]).cpu().numpy()
        margins = torch.stack([output.margin for output in outputs]).cpu().numpy()
        reward, done, margin, round_done = (np.stack(x) for x in zip(*outcomes, strict=True))
        side = 1 - 2 * players[:-1]
        gamma, gae_lambda = self._config.gamma, self._config.gae_lambda
        gain = advantages(reward * side, values, players, done, gamma=gamma, gae_lambda=gae_lambda)
        margin_gain = advantages(
            margin * side, margins, players, round_done, gamma=1.0, gae_lambda=gae_lambda
        )
        teaches = self.opponents.teach_critic()
        return gain, values[:-1] + gain * teaches, margins[:-1] + margin_gain * teaches
