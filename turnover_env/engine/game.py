"""One game in plain ints, which is many times faster than a numpy batch of one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS
from turnover_env.engine import dealing, episodes, inputs, numpy_kernels
from turnover_env.engine.work_meter import WorkMeter
from turnover_env.errors import InputError, integer
from turnover_env.observation import OBSERVATION_SIZE
from turnover_env.options import GameOptions

_THIS_GAME = np.zeros(1, np.int64)
_WORK = WorkMeter("turnover_env.engine.numba_kernels", calls=400)  # deals, of about 50 steps each


class Game:
    """An episode's cards and scores. Call `reset` before any other method."""

    deck: list[int]
    position: rules.Position
    beneath: list[int]  # (52,): the card dealt under each card, or NO_CARD
    legal: int  # the set of the mover's legal cards; empty once the episode has ended
    score: tuple[int, int]
    last_tricks: tuple[int, int]
    _kernels: Any = numpy_kernels

    def __init__(self, options: GameOptions) -> None:
        self.options = options
        self._decks = episodes.new_games(1, options, compiled=False)  # only its decks are used
        self._step_options = options.for_step
        self._reward_unit = options.reward_unit
        self._template = np.zeros(OBSERVATION_SIZE, np.float32)  # holds the observation's times

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kernels"}

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> None:
        start = inputs.start(options, np.ones(1, bool), self.options)
        if seed is not None:
            seeds = np.array([integer("seed", seed, 0, dealing.MAX_SEED)], np.uint64)
            episodes.seed_decks(self._decks, _THIS_GAME, seeds)
        episodes.supply_decks(self._decks, _THIS_GAME, start.decks)
        self.last_tricks = 0, 0
        self._set_score(*start.scores[0].tolist())
        self._deal(start.dealer)

    def play(self, action: Any) -> float:
        """Play the mover's card and return seat 0's reward."""
        is_plain = type(action) is int and 0 <= action < CARDS
        card = action if is_plain else integer("a card", action, 0, CARDS - 1)
        if not self.legal >> card & 1:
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
        """The same, and the legal cards, int8 (52,). They are none while `seat` waits."""
        context, position = self._context[seat], self.position
        return self._kernels.observe_one(self._template, seat, self.legal, *context, *position)

    def state(self) -> np.ndarray:
        """The full state, float32 (S,)."""
        position = rules.Position(*np.array(self.position)[:, None])
        beneath, deck = np.array([self.beneath]), self.options.size.deck
        return observation.states(self.observe(0)[None], position, beneath, deck)[0]

    def _play_illegal(self, card: int) -> float:
        p = self.position
        if self.options.illegal == "raise":
            raise InputError(inputs.broken_rule(p, card, self._step_options.variant))
        self.legal = 0
        return step.forfeit(p, *self.score, self._step_options) * self._reward_unit

    def _set_score(self, score0: int, score1: int) -> None:
        self.score = score0, score1
        size, target = self.options.size, self._step_options.target
        # For each seat, what `observe_one` takes besides the position.
        self._context = (
            (size.flags, size.tricks, score0, score1, target),
            (size.flags, size.tricks, score1, score0, target),
        )

    def _deal(self, dealer: np.ndarray | None) -> None:
        """Deal the next deck. `dealer` (1,) is drawn from the stream if None."""
        decks, drawn = episodes.next_decks(self._decks, _THIS_GAME)
        self.deck, seat = decks[0].tolist(), (drawn if dealer is None else dealer).item()
        self.position, self.beneath = dealing.lay_out_one(self.deck, seat, self.options.size)
        self.legal = rules.legal_cards(self.position, self._step_options.variant)
        self._template[:] = 0
        if _WORK.wants_numba():
            self._kernels = _WORK.kernels()
