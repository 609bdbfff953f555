"""An agent that draws one of its members for each episode."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from turnover_agents.core.protocol import FORFEIT, ShippedAgent
from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import reseed
from turnover_env.errors import InputError
from turnover_env.options import GameOptions, Setup


class Mixture(ShippedAgent):
    """`members` play whole episodes, with probabilities in proportion to `weights`.

    The caller's game numbers may be large, so each is mapped to a small slot, counted from 0.
    """

    _slots: dict[int, int]  # the slot of each game number
    _drawn: np.ndarray  # the index of the member that plays in each slot, (slots,)

    def __init__(
        self, members: Sequence[Seat], weights: Sequence[float], seed: int | None = None
    ) -> None:
        total = sum(weights)
        if len(weights) != len(members) or not 0 < total < math.inf or min(weights) < 0:
            raise InputError(
                "a mixture needs a weight of 0 or more for each agent, and one above 0"
            )
        self.members = list(members)
        self.weights = np.array(weights) / total
        self._forget_games()
        self.seed(seed)

    def for_seat(self) -> Self:
        seated = copy(self)
        seated.members = [Seat(member.agent, member.name) for member in self.members]
        seated._forget_games()
        return seated

    def check_game(self, setup: Setup) -> None:
        for agent in self._shipped_members():
            agent.check_game(setup)

    def networks(self, setup: Setup) -> list[str]:
        return [name for agent in self._shipped_members() for name in agent.networks(setup)]

    def nash_rewards(self, options: GameOptions) -> list[str]:
        return [each for agent in self._shipped_members() for each in agent.nash_rewards(options)]

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)
        if n is not None:
            for index, member in enumerate(self.members):
                reseed(member.agent, "member", str(n), index)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        self.check_game(options.setup)
        self._options = options
        for game in games.tolist():
            self._slots.setdefault(game, len(self._slots))
        new_slots = len(self._slots) - len(self._drawn)
        self._drawn = np.pad(self._drawn, (0, new_slots))
        self._assign(games, self._rng.choice(len(self.members), len(games), p=self.weights))

    def act(
        self, observations: np.ndarray, action_masks: np.ndarray, games: np.ndarray
    ) -> np.ndarray:
        slots = self._slots_of(games)
        drawn = self._drawn[slots]
        cards = np.full(len(games), FORFEIT)
        for index in np.unique(drawn):
            member = self.members[index]
            rows = drawn == index
            answer = member.answer(observations[rows], action_masks[rows], slots[rows])
            cards[rows] = member.checked(answer, action_masks[rows])
        return cards

    def get_state(self, games: np.ndarray) -> dict[str, np.ndarray]:
        """The member (N,) of each game, and each member's own state under the prefix `index/`."""
        slots = self._slots_of(games)
        drawn = self._drawn[slots]
        state = {"members": drawn}
        for index, member in enumerate(self.members):
            for name, array in member.state(slots[drawn == index]).items():
                state[f"{index}/{name}"] = array
        return state

    def set_state(self, games: np.ndarray, state: dict[str, np.ndarray]) -> None:
        slots = self._slots_of(games)
        drawn = state["members"]
        self._assign(games, drawn)
        for index, member in enumerate(self.members):
            prefix = f"{index}/"
            member_state = {
                name.removeprefix(prefix): array
                for name, array in state.items()
                if name.startswith(prefix)
            }
            member.load_state(slots[drawn == index], member_state)

    def _shipped_members(self) -> list[ShippedAgent]:
        return [seat.agent for seat in self.members if isinstance(seat.agent, ShippedAgent)]

    def _forget_games(self) -> None:
        self._slots = {}
        self._drawn = np.zeros(0, np.int64)

    def _assign(self, games: np.ndarray, drawn: np.ndarray) -> None:
        """Give each of `games` (N,) to the member whose index is in `drawn` (N,)."""
        slots = self._slots_of(games)
        self._drawn[slots] = drawn
        for index in np.unique(drawn):
            self.members[index].start(slots[drawn == index], self._options)

    def _slots_of(self, games: np.ndarray) -> np.ndarray:
        return np.array([self._slots[game] for game in games.tolist()], np.int64)
