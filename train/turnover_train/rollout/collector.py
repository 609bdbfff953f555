"""Plays games with the current policy, and turns them into training data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from turnover_agents.networks.network import MARGIN_SCALE, Network, Output, log_policy
from turnover_env import BatchStep
from turnover_train.algorithms.advantages import advantages, outcome_targets
from turnover_train.config.keys import Config
from turnover_train.rollout.engines import Engine
from turnover_train.rollout.opponents import Opponents
from turnover_train.runtime.hardware import arithmetic
from turnover_train.runtime.stopwatch import Stopwatch

_MOST_IN_A_ROW = 2  # cards of one player: a reply, then a lead


class Decisions(NamedTuple):
    """B decisions of the learner. Every figure is from the side of the player who decided."""

    features: Any  # as the network's `features` makes them
    legal: Tensor  # bool (B, 52)
    card: Tensor  # int64 (B,)
    log_policy: Tensor  # (B, 52), as it was when the card was chosen
    advantage: Tensor  # (B,)
    value_target: Tensor  # (B,)
    margin_target: Tensor  # (B,)
    outcome_target: Tensor | None = None  # (B, 29), for a network with that head

    def rows(self, index: Tensor) -> "Decisions":
        return tree_map_only(Tensor, lambda field: field.index_select(0, index), self)


class _Outcome(NamedTuple):
    """What came of each game's decision, up to the learner's next one. All are (N,)."""

    cards: Tensor  # how many were played
    reward: Tensor  # seat 0's
    done: Tensor
    margin: Tensor  # seat 0's final margin if a round ended, else 0
    round_done: Tensor

    @classmethod
    def of(cls, step: BatchStep[Tensor], turn: Tensor) -> "_Outcome":
        margin = (step.tricks[:, 0] - step.tricks[:, 1]) * step.round_done
        return cls(turn.long(), step.reward[:, 0], step.done, margin, step.round_done)


class Collector:
    """One rank's games. They run on from one call of `collect` to the next."""

    def __init__(
        self,
        config: Config,
        engine: Engine,
        network: Network,
        located: Mapping[str, str] | None = None,
    ) -> None:
        self._config, self._engine, self._network = config, engine, network
        self.opponents = Opponents(config, engine, network, located or {})
        self._reward_unit = {"win": 1, "tricks": MARGIN_SCALE, "stake": config.stake}[config.reward]
        self._everywhere = torch.ones(
            engine.games.num_games, dtype=torch.bool, device=engine.device
        )
        self._evaluate = engine.compiled(self._features_and_output)
        self._self_play = engine.graphed(self._play)
        # Filled anew by each call: allocating this much every time costs page faults.
        first = network.features(*self._inputs(engine.current()))
        self._features = first._make(x.new_empty(config.horizon, *x.shape) for x in first)

    def state(self) -> dict[str, Tensor]:
        """The games in progress."""
        arrays = self._engine.games.snapshot()
        arrays["keys"] = arrays["keys"].view(np.int64)  # torch cannot send uint64 between ranks
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self._engine.games.restore({name: t.numpy() for name, t in tensors.items()})

    @torch.no_grad()
    def collect(
        self, step: int, rng: np.random.Generator, clock: Stopwatch
    ) -> tuple[Decisions, Tensor]:
        """`horizon` decisions in each game, valid until the next call, and the cards played ()."""
        self.opponents.take_seats(step)
        self.opponents.seed(int(rng.integers(2**63)))
        # Opponents and their seats change during a run, so their games are not put in a graph.
        return (self._play if self.opponents.are_seated else self._self_play)(rng, clock)

    def _play(self, rng: np.random.Generator, clock: Stopwatch) -> tuple[Decisions, Tensor]:
        engine = self._engine
        step, opening = self._let_opponents_play(engine.current(), ~self._everywhere, clock)
        players, outputs, choices, outcomes = [], [], [], []
        for t in range(self._config.horizon + 1):
            features, legal, log_p, output = self._evaluate(step.action_mask, *self._inputs(step))
            players.append(step.player)
            outputs.append(output)
            if t == self._config.horizon:
                break
            for store, field in zip(self._features, features, strict=True):
                store[t] = field
            cards = engine.sample(log_p, rng)
            choices.append((legal, cards, log_p))
            step = engine.step(cards, self._everywhere, clock)
            step, outcome = self._let_opponents_play(step, self._everywhere, clock)
            outcomes.append(outcome)
        totals = _Outcome(*map(torch.stack, zip(*outcomes, strict=True)))
        decisions = Decisions(
            self._features._make(store.flatten(0, 1) for store in self._features),
            *(torch.cat(field) for field in zip(*choices, strict=True)),
            *(each.flatten(0, 1) for each in self._targets(torch.stack(players), outputs, totals)),
        )
        return decisions, opening.cards.sum() + totals.cards.sum()

    def _inputs(self, step: BatchStep[Tensor]) -> list[Tensor]:
        """What the network's features are made from."""
        critic_inputs = (
            self._network.critic_inputs(self._engine.games) if self._config.hindsight else None
        )
        return [
            step.observation,
            *([] if critic_inputs is None else [self._engine.tensor(critic_inputs)]),
        ]

    def _features_and_output(
        self, masks: Tensor, *inputs: Tensor
    ) -> tuple[Any, Tensor, Tensor, Output]:
        """The features, the legal cards (N, 52), their log-probabilities and the whole output."""
        features, legal = self._network.features(*inputs), masks != 0
        with arithmetic(self._config.precision, self._engine.device):
            output = self._network(features, legal, fixed_shapes=self._engine.fixed_shapes)
        # A diverged network must still pick legal cards, for the loss check to report it.
        log_p = log_policy(output.logits.nan_to_num().clamp(-1e6, 1e6), legal)
        return features, legal, log_p, output

    def _let_opponents_play(
        self, step: BatchStep[Tensor], moved: Tensor, clock: Stopwatch
    ) -> tuple[BatchStep[Tensor], _Outcome]:
        """Play on from a `step` in the games `moved` (N,), until the learner has every turn."""
        outcome = _Outcome.of(step, moved)
        for _ in range(_MOST_IN_A_ROW * self.opponents.are_seated):
            turn = self.opponents.to_move(step)
            step = self._engine.step(self.opponents.act(step, turn), turn, clock)
            # Nothing is paid in a new round before both have played, so all of this belongs to
            # the round in which the learner decided.
            outcome = _Outcome(*map(torch.add, outcome, _Outcome.of(step, turn)))
        return step, outcome

    def _targets(self, players: Tensor, outputs: list[Output], outcomes: _Outcome) -> list[Tensor]:
        """Advantages, then a target for each head, all (T, N, ...). `players` is (T + 1, N)."""
        values = torch.stack([output.value for output in outputs])
        margins = torch.stack([output.margin for output in outputs])
        side, teaches = 1 - 2 * players[:-1], self.opponents.teach_critic
        reward, margin = outcomes.reward / self._reward_unit * side, outcomes.margin * side
        gamma, gae_lambda, ends = self._config.gamma, self._config.gae_lambda, outcomes.round_done
        gain = advantages(
            reward, values, players, outcomes.done, gamma=gamma, gae_lambda=gae_lambda
        )
        margin_gain = advantages(margin, margins, players, ends, gamma=1.0, gae_lambda=gae_lambda)
        targets = [gain, values[:-1] + gain * teaches, margins[:-1] + margin_gain * teaches]
        if predicted := [output.outcome for output in outputs if output.outcome is not None]:
            chances = torch.stack(predicted).exp()
            returns = outcome_targets(margin, chances, players, ends, gae_lambda=gae_lambda)
            targets.append(torch.where(teaches[:, None], returns, chances[:-1]))
        return targets
