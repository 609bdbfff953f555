"""Plays games with an algorithm's policy, and records them as a rollout."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from turnover_agents.core.seat import opponent_turns
from turnover_agents.networks.network import Network, Output, joined, log_policy
from turnover_env import BatchStep
from turnover_train.config.keys import Config
from turnover_train.rollout.opponents import Opponents
from turnover_train.rollout.rollout import Rollout, Turn
from turnover_train.rollout.simulators import Simulator
from turnover_train.runtime.stopwatch import Stopwatch


class _Result(NamedTuple):
    """What happened in each game between two decisions of the learner. Each field is (N,)."""

    cards: Tensor  # the number of cards played
    reward: Tensor  # seat 0's reward
    done: Tensor  # whether an episode ended
    margin: Tensor  # seat 0's final margin if a round ended, else 0
    round_done: Tensor  # whether a round ended

    @classmethod
    def of(cls, step: BatchStep[Tensor], moved: Tensor) -> "_Result":
        """The result of one `step`, in which a card was played in the games `moved` (N,)."""
        margin = (step.tricks[:, 0] - step.tricks[:, 1]) * step.round_done
        return cls(moved.long(), step.reward[:, 0], step.done, margin, step.round_done)

    def plus(self, later: "_Result") -> "_Result":
        """Both results together. Numbers are added, and flags are set if either has them set."""
        return _Result(*map(torch.add, self, later))


class Collector:
    """Plays one rank's games, which continue from one call of `collect` to the next."""

    def __init__(
        self,
        config: Config,
        simulator: Simulator,
        network: Network,
        opponents: Opponents,
        act: Callable[[Turn], Output],
    ) -> None:
        self._config = config
        self._simulator = simulator
        self._network = network
        self._opponents = opponents
        self._act = act
        self._all_games = simulator.tensor(np.ones(simulator.games.num_games, bool))
        self._compiled_decide = simulator.compiler.compiled(self._decide)
        self._graphed_play = simulator.compiler.graphed(self._play)
        # Every rollout reuses these buffers (T + 1, N, ...), since new ones would cost page faults.
        example = self._turn(*self._turn_inputs(simulator.current()))
        self._turns: Turn = tree_map_only(
            Tensor, lambda field: field.new_empty(config.horizon + 1, *field.shape), example
        )

    @torch.no_grad()
    def collect(
        self, step: int, rng: np.random.Generator, clock: Stopwatch
    ) -> tuple[Rollout, Tensor]:
        """The rollout of the update that begins at `step`, and the number () of cards played."""
        self._opponents.take_seats(step, int(rng.integers(2**63)))
        if self._opponents.are_seated:
            # The opponents change during a run, so their games cannot be replayed as a CUDA graph.
            return self._play(rng, clock)
        return self._graphed_play(rng, clock)

    def _play(self, rng: np.random.Generator, clock: Stopwatch) -> tuple[Rollout, Tensor]:
        """Play `horizon` decisions of the learner in every game."""
        simulator = self._simulator
        # An opponent may have the first turn, as it does when it leads the run's first trick.
        step, opening = self._let_opponents_play(simulator.current(), ~self._all_games, clock)
        outputs, actions, results = [], [], []
        for t in range(self._config.horizon):
            output = self._decide_and_store(step, t)
            cards = simulator.sample(output.logits, rng)
            step = simulator.step(cards, self._all_games, clock)
            step, result = self._let_opponents_play(step, self._all_games, clock)
            outputs.append(output)
            actions.append(cards)
            results.append(result)
        # No card is played in the last position, but the targets need its predictions.
        outputs.append(self._decide_and_store(step, self._config.horizon))
        stacked = _Result(*(torch.stack(field) for field in zip(*results, strict=True)))
        rollout = self._rollout(joined(outputs, torch.stack), torch.stack(actions), stacked)
        return rollout, opening.cards.sum() + stacked.cards.sum()

    def _rollout(self, predicted: Output, actions: Tensor, results: _Result) -> Rollout:
        """The stored turns, with `predicted` (T + 1, N, ...), `actions` and `results` (T, N)."""
        signs = 1 - 2 * self._turns.players[:-1]  # from seat 0's side to the deciding player's
        return Rollout(
            *self._turns,
            log_probs=predicted.logits,
            values=predicted.value,
            margins=predicted.margin,
            outcomes=None if predicted.outcome is None else predicted.outcome.exp(),
            actions=actions,
            rewards=results.reward / self._config.reward_unit * signs,
            dones=results.done,
            final_margins=results.margin * signs,
            round_dones=results.round_done,
            trains_critic=self._opponents.trains_critic,
        )

    def _decide_and_store(self, step: BatchStep[Tensor], t: int) -> Output:
        """Ask the algorithm about the positions in `step`, and store them in row `t`."""
        turn, output = self._compiled_decide(*self._turn_inputs(step))
        for buffer, field in zip(tree_leaves(self._turns), tree_leaves(turn), strict=True):
            buffer[t] = field
        return output

    def _turn_inputs(self, step: BatchStep[Tensor]) -> list[Tensor]:
        """The arguments of `_turn`. They are read here to keep the env out of compiled code."""
        simulator = self._simulator
        hidden_cards = simulator.games.hidden_cards()
        inputs = [step.observation, step.action_mask, step.player, simulator.tensor(hidden_cards)]
        if self._config.hindsight:
            for_critic = self._network.critic_inputs(simulator.games, hidden_cards)
            if for_critic is not None:
                inputs.append(simulator.tensor(for_critic))
        return inputs

    def _turn(
        self,
        observations: Tensor,
        masks: Tensor,
        players: Tensor,
        hidden_cards: Tensor,
        *for_critic: Tensor,
    ) -> Turn:
        features = self._network.features(observations, *for_critic)
        return Turn(observations, masks != 0, players, hidden_cards, features)

    def _decide(self, *inputs: Tensor) -> tuple[Turn, Output]:
        """The turn, and the algorithm's output for it, with log-probabilities as its logits."""
        turn = self._turn(*inputs)
        output = self._act(turn)
        # A diverged network must still pick legal cards, so that the check of the loss reports it.
        logits = output.logits.nan_to_num().clamp(-1e6, 1e6)
        return turn, output._replace(logits=log_policy(logits, turn.action_masks))

    def _let_opponents_play(
        self, step: BatchStep[Tensor], moved: Tensor, clock: Stopwatch
    ) -> tuple[BatchStep[Tensor], _Result]:
        """Play the opponents' cards until it is the learner's turn in every game.

        `step` is the latest step, which played a card in the games `moved` (N,). The result covers
        that card and the opponents' cards.
        """
        result = _Result.of(step, moved)
        if not self._opponents.are_seated:
            return step, result
        self._opponents.note_endings(step.done & moved)
        # The lambda must see the latest `step`, which the loop replaces.
        for to_move in opponent_turns(lambda: self._opponents.to_move(step)):  # noqa: B023
            cards = self._opponents.act(step, to_move)
            step = self._simulator.step(cards, to_move, clock)
            self._opponents.note_endings(step.done & to_move)
            # A new round pays nothing until both players have played, so any reward here belongs
            # to the round in which the learner decided.
            result = result.plus(_Result.of(step, to_move))
        return step, result
