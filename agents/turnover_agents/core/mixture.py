"""An agent that draws one of its members for each episode."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from turnover_agents.core.protocol import FORFEIT
from turnover_agents.core.seat import Seat
from turnover_agents.core.shipped_agent import ShippedAgent
from turnover_agents.core.validation import reseed
from turnover_env.errors import InputError
from turnover_env.options import GameOptions
from turnover_env.size import Size


class Mixture(ShippedAgent):
    """`members` play whole episodes, with chances in proportion to `weights`."""

    _slots: dict[int, int]  # by a game's number: its slot in the members' seats
    _drawn: np.ndarray  # by slot: the member that plays it

    def __init__(
        self, members: Sequence[Seat], weights: Sequence[float], seed: int | None = None
    ) -> None:
        if len(weights) != len(members) or not (0 < sum(weights) < math.inf and min(weights) >= 0):
            raise InputError(
                "a mixture needs a weight of 0 or more for each agent, and one above 0"
            )
        self.members, self.weights = list(members), np.array(weights) / sum(weights)
        self._forget_games()
        self.seed(seed)

    def for_seat(self) -> Self:
        seated = copy(self)
        seated.members = [Seat(member.agent, member.name) for member in self.members]
        seated._forget_games()
        return seated

    def check_game(self, size: Size) -> None:
        for agent in self._shipped_members():
            agent.check_game(size)

    def networks(self, size: Size) -> list[str]:
        return [name for agent in self._shipped_members() for name in agent.networks(size)]

    def nash_rewards(self, options: GameOptions) -> list[str]:
        return [each for agent in self._shipped_members() for each in agent.nash_rewards(options)]

    def seed(self, n: int | None) -> None:
        self._rng = np.random.default_rng(n)
        for index, member in enumerate(self.members if n is not None else ()):
            reseed(member.agent, "member", str(n), index)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        self.check_game(options.size)
        self._options = options
        for game in games.tolist():
            self._slots.setdefault(game, len(self._slots))
        self._drawn = np.pad(self._drawn, (0, len(self._slots) - len(self._drawn)))
        self._assign(games, self._rng.choice(len(self.members), len(games), p=self.weights))

    def act(
        self, observations: np.ndarray, action_masks: np.ndarray, games: np.ndarray
    ) -> np.ndarray:
        slots, cards = self._slots_of(games), np.full(len(games), FORFEIT)
        for index in np.unique(self._drawn[slots]):
            member, own = self.members[index], self._drawn[slots] == index
            answer = member.answer(observations[own], action_masks[own], slots[own])
            cards[own] = member.checked(answer, action_masks[own])
        return cards

    def get_state(self, games: np.ndarray) -> dict[str, np.ndarray]:
        slots = self._slots_of(games)
        state = {"members": (drawn := self._drawn[slots])}
        for index, member in enumerate(self.members):
            state |= {f"{index}/{k}": v for k, v in member.state(slots[drawn == index]).items()}
        return state

    def set_state(self, games: np.ndarray, state: dict[str, np.ndarray]) -> None:
        self._assign(games, drawn := state["members"])
        for index, member in enumerate(self.members):
            prefix = f"{index}/"
            own = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            member.load_state(self._slots_of(games)[drawn == index], own)

    def _shipped_members(self) -> list[ShippedAgent]:
        return [seat.agent for seat in self.members if isinstance(seat.agent, ShippedAgent)]

    def _forget_games(self) -> None:
        self._slots, self._drawn = {}, np.zeros(0, np.int64)

    def _assign(self, games: np.ndarray, drawn: np.ndarray) -> None:
        self._drawn[slots := self._slots_of(games)] = drawn
        for index in np.unique(drawn):
            self.members[index].start(slots[drawn == index], self._options)

    def _slots_of(self, games: np.ndarray) -> np.ndarray:
        return np.array([self._slots[game] for game in games.tolist()], np.int64)
