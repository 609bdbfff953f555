"""One game in plain ints, which is many times faster than a numpy batch of one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS
from turnover_env.engine import dealing, episodes, inputs, numpy_kernels
from turnover_env.engine.startup import WorkMeter
from turnover_env.errors import InputError, integer
from turnover_env.observation import OBSERVATION_SIZE
from turnover_env.options import GameOptions

_THIS_GAME = np.zeros(1, np.int64)  # the index of the game in a batch of one
# Each deal counts as one call, and is followed by about 50 steps.
_WORK = WorkMeter("turnover_env.engine.numba_kernels", calls=400)


class Game:
    """An episode's cards and scores. Call `reset` before any other method."""

    deck: list[int]  # this round's cards, in the order of dealing
    position: rules.Position
    beneath: list[int]  # (52,): the card dealt under each card, or NO_CARD
    legal: int  # the set of the mover's legal cards; empty once the episode has ended
    score: tuple[int, int]  # each seat's points from finished rounds
    last_tricks: tuple[int, int]  # each seat's tricks in the last finished round
    _kernels: Any = numpy_kernels

    def __init__(self, options: GameOptions) -> None:
        self.options = options
        self._decks = episodes.new_games(1, options, compiled=False)  # only its decks are used
        self._step_options = options.for_step
        self._reward_unit = options.reward_unit
        # An observation with only its times filled in. Each new observation starts as a copy.
        self._template = np.zeros(OBSERVATION_SIZE, np.float32)

    def __getstate__(self) -> dict[str, Any]:
        # A module cannot be pickled. A copy uses numpy's kernels until its next deal.
        return {name: value for name, value in vars(self).items() if name != "_kernels"}

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> None:
        """Start an episode, as `TurnoverEnv.reset` describes."""
        start = inputs.start(options, np.ones(1, bool), self.options)
        if seed is not None:
            seeds = np.array([inputs.checked_seed(seed)], np.uint64)
            episodes.seed_decks(self._decks, _THIS_GAME, seeds)
        episodes.supply_decks(self._decks, _THIS_GAME, start.decks)
        self.last_tricks = 0, 0
        self._set_score(*start.scores[0].tolist())
        self._deal(start.dealer)

    def play(self, action: Any) -> float:
        """Play the mover's card and return seat 0's reward."""
        # The usual case, a plain int, skips the slower general check.
        is_plain = type(action) is int and 0 <= action < CARDS
        card = action if is_plain else integer("a card", action, 0, CARDS - 1)
        if not (self.legal >> card) & 1:
            return self._play_illegal(card)
        fields, self.legal, reward, round_done, done, score0, score1 = self._kernels.step_one(
            self._template, card, self.beneath[card], *self.score, *self._step_options,
            *self.position,
        )  # fmt: skip
        self.position = p = rules.Position._make(fields)
        if round_done:
            self.last_tricks = p.tricks0, p.tricks1
            self._set_score(score0, score1)
            if done:
                self.legal = 0
            else:
                self._deal(np.array([1 - p.dealer]))
        return reward * self._reward_unit

    def observe(self, seat: int) -> np.ndarray:
        """What `seat` sees, float32 (D,)."""
        return self.observe_with_mask(seat)[0]

    def observe_with_mask(self, seat: int) -> tuple[np.ndarray, np.ndarray]:
        """What `seat` sees, float32 (D,), and its mask, int8 (52,), which is empty if it waits."""
        context = self._context[seat]
        return self._kernels.observe_one(self._template, seat, self.legal, *context, *self.position)

    def state(self) -> np.ndarray:
        """The full state, float32 (S,)."""
        # `observation.states` takes a batch, so each argument gets an axis of length 1.
        position = rules.Position(*np.array(self.position)[:, None])
        beneath = np.array([self.beneath])
        seen = self.observe(0)[None]
        return observation.states(seen, position, beneath, self.options.setup.deck)[0]

    def _play_illegal(self, card: int) -> float:
        """Refuse `card`, or end the episode by a forfeit and return seat 0's reward."""
        p = self.position
        if self.options.illegal == "raise":
            raise InputError(inputs.broken_rule(p, card, self._step_options.variant))
        self.legal = 0
        return step.forfeit(p, *self.score, self._step_options) * self._reward_unit

    def _set_score(self, score0: int, score1: int) -> None:
        self.score = score0, score1
        setup = self.options.setup
        target = self._step_options.target
        # For each seat, what `observe_one` takes besides the position.
        self._context = (
            (setup.flags, setup.tricks, score0, score1, target),
            (setup.flags, setup.tricks, score1, score0, target),
        )

    def _deal(self, dealer: np.ndarray | None) -> None:
        """Deal the next deck. `dealer` (1,) is drawn from the stream if None."""
        decks, random_dealer = episodes.next_decks(self._decks, _THIS_GAME)
        if dealer is None:
            dealer = random_dealer
        self.deck = decks[0].tolist()
        setup = self.options.setup
        self.position, self.beneath = dealing.lay_out_one(self.deck, dealer.item(), setup)
        self.legal = rules.legal_cards(self.position, self._step_options.variant)
        self._template[:] = 0
        if _WORK.wants_numba():
            self._kernels = _WORK.kernels()
