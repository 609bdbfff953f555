"""Plays games with an algorithm's policy, and records them as a rollout."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from turnover_agents.core.opponent_turns import opponent_turns
from turnover_agents.networks.network import Network, Output, joined, log_policy
from turnover_env import BatchStep
from turnover_train.config.keys import Config
from turnover_train.rollout.opponents import Opponents
from turnover_train.rollout.rollout import Rollout, Turn
from turnover_train.rollout.simulators import Simulator
from turnover_train.runtime.stopwatch import Stopwatch


class _Result(NamedTuple):
    """What happened in each game between two decisions of the learner. All are (N,)."""

    cards: Tensor  # how many were played
    reward: Tensor  # seat 0's
    done: Tensor
    margin: Tensor  # seat 0's final margin if a round ended, else 0
    round_done: Tensor

    @classmethod
    def of(cls, step: BatchStep[Tensor], moved: Tensor) -> "_Result":
        margin = (step.tricks[:, 0] - step.tricks[:, 1]) * step.round_done
        return cls(moved.long(), step.reward[:, 0], step.done, margin, step.round_done)


class Collector:
    """One rank's games. They continue from one call of `collect` to the next."""

    def __init__(
        self,
        config: Config,
        simulator: Simulator,
        network: Network,
        opponents: Opponents,
        act: Callable[[Turn], Output],
    ) -> None:
        self._config, self._simulator, self._network = config, simulator, network
        self._opponents, self._act = opponents, act
        self._everywhere = simulator.tensor(np.ones(simulator.games.num_games, bool))
        self._compiled_decide = simulator.compiler.compiled(self._decide)
        self._self_play = simulator.compiler.graphed(self._play)
        # Reused by every rollout, since allocating this much each time costs page faults.
        first = self._turn(*self._inputs(simulator.current()))
        self._turns: Turn = tree_map_only(
            Tensor, lambda x: x.new_empty(config.horizon + 1, *x.shape), first
        )

    @torch.no_grad()
    def collect(
        self, step: int, rng: np.random.Generator, clock: Stopwatch
    ) -> tuple[Rollout, Tensor]:
        """The rollout of the update that begins at `step`, and the number () of cards played."""
        self._opponents.take_seats(step, int(rng.integers(2**63)))
        # Opponents and their seats change during a run, so their games cannot be in a CUDA graph.
        return (self._play if self._opponents.are_seated else self._self_play)(rng, clock)

    def _play(self, rng: np.random.Generator, clock: Stopwatch) -> tuple[Rollout, Tensor]:
        simulator, everywhere = self._simulator, self._everywhere
        step, opening = self._let_opponents_play(simulator.current(), ~everywhere, clock)
        outputs, actions, results = [], [], []
        for t in range(self._config.horizon + 1):
            turn, output = self._compiled_decide(*self._inputs(step))
            for store, field in zip(tree_leaves(self._turns), tree_leaves(turn), strict=True):
                store[t] = field
            outputs.append(output)
            if t < self._config.horizon:
                actions.append(simulator.sample(output.logits, rng))
                step = simulator.step(actions[-1], everywhere, clock)
                step, result = self._let_opponents_play(step, everywhere, clock)
                results.append(result)
        total = _Result(*map(torch.stack, zip(*results, strict=True)))
        predicted = joined(outputs, torch.stack)
        side = 1 - 2 * self._turns.players[:-1]
        rollout = Rollout(
            *self._turns,
            log_probs=predicted.logits,
            values=predicted.value,
            margins=predicted.margin,
            outcomes=None if predicted.outcome is None else predicted.outcome.exp(),
            actions=torch.stack(actions),
            rewards=total.reward / self._config.reward_unit * side,
            dones=total.done,
            final_margins=total.margin * side,
            round_dones=total.round_done,
            trains_critic=self._opponents.trains_critic,
        )
        return rollout, opening.cards.sum() + total.cards.sum()

    def _inputs(self, step: BatchStep[Tensor]) -> list[Tensor]:
        """The arguments of `_turn`."""
        games, tensor = self._simulator.games, self._simulator.tensor
        hidden = games.hidden_cards()
        for_critic = self._network.critic_inputs(games, hidden) if self._config.hindsight else None
        more = [] if for_critic is None else [tensor(for_critic)]
        return [step.observation, step.action_mask, step.player, tensor(hidden), *more]

    def _turn(
        self, seen: Tensor, masks: Tensor, players: Tensor, hidden: Tensor, *for_critic: Tensor
    ) -> Turn:
        return Turn(seen, masks != 0, players, hidden, self._network.features(seen, *for_critic))

    def _decide(self, *inputs: Tensor) -> tuple[Turn, Output]:
        """The turn, and the algorithm's answer with log-probabilities as its logits."""
        turn = self._turn(*inputs)
        output = self._act(turn)
        # A diverged network must still pick legal cards, so that the check of the loss reports it.
        logits = output.logits.nan_to_num().clamp(-1e6, 1e6)
        return turn, output._replace(logits=log_policy(logits, turn.action_masks))

    def _let_opponents_play(
        self, step: BatchStep[Tensor], moved: Tensor, clock: Stopwatch
    ) -> tuple[BatchStep[Tensor], _Result]:
        """Continue from a `step` in the games `moved` (N,), until the learner has every turn."""
        result = _Result.of(step, moved)
        if not self._opponents.are_seated:
            return step, result
        self._opponents.note_endings(step.done & moved)
        for turn in opponent_turns(lambda: self._opponents.to_move(step)):  # noqa: B023
            step = self._simulator.step(self._opponents.act(step, turn), turn, clock)
            self._opponents.note_endings(step.done & turn)
            # Nothing is paid in a new round before both have played, so all of this belongs to
            # the round in which the learner decided.
            result = _Result(*map(torch.add, result, _Result.of(step, turn)))
        return step, result
