"""Every caller plays an agent through a `Seat`, which tells it of games and checks its cards."""

import inspect
import itertools
from typing import Any

import numpy as np

from turnover_agents.core.protocol import FORFEIT
from turnover_agents.core.shipped_agent import ShippedAgent
from turnover_env import card_name
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.options import GameOptions

# One agent may have several seats, so each seat's games get numbers of their own.
_FIRST_NUMBERS = itertools.count(0, 1 << 32)
ONE_SLOT = np.zeros(1, np.int64)


def has_memory(agent: Any) -> bool:
    """Whether `agent` is told which game each row belongs to."""
    return hasattr(agent, "start_games") and "games" in inspect.signature(agent.act).parameters


class Seat:
    """An agent in one seat of some games. `slots` (N,) are the caller's indices of those games."""

    def __init__(self, agent: Any, name: str) -> None:
        # An agent that keeps what it is told of a game has a copy for each seat, so that one object
        # can play different games at once.
        self.agent: Any = agent.for_seat() if isinstance(agent, ShippedAgent) else agent
        self.name = name
        self.has_memory, self._first = has_memory(agent), next(_FIRST_NUMBERS)

    def start(self, slots: np.ndarray, options: GameOptions) -> None:
        """Tell the agent of new episodes, if it asks to be told."""
        if len(slots) and hasattr(self.agent, "start_games"):
            self.agent.start_games(self._first + np.sort(slots), options)

    def answer(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """What the agent returns, unchecked."""
        # The agent gets a copy of the masks, so that it cannot edit what it is checked against.
        if not self.has_memory:
            return np.asarray(self.agent.act(observations, masks.copy()))
        order = slots.argsort()  # so that the rows' order says no more than their numbers
        games = self._first + slots[order]
        cards = np.asarray(self.agent.act(observations[order], masks[order], games=games))
        return cards[order.argsort()] if cards.shape == order.shape else cards

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """A legal card (N,) for each row. Any other answer is an InputError."""
        cards = self.checked(self.answer(observations, masks, slots), masks)
        if (cards == FORFEIT).any():
            raise InputError(f"agent {self.name!r} found no legal card, and cannot forfeit here")
        return cards

    def checked(self, cards: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """`cards`, if each is legal or is FORFEIT."""
        name = self.name
        if cards.shape != (len(masks),) or cards.dtype.kind not in "iu":
            raise InputError(
                f"agent {name!r} must return integers of shape ({len(masks)},), "
                f"not {cards.dtype} of shape {cards.shape}"
            )
        is_played = cards != FORFEIT
        played = cards[is_played]
        for number in played[(played < 0) | (played >= CARDS)]:
            raise InputError(f"agent {name!r} returned {number}, which is no card in 0..51")
        for card in played[masks[is_played, played] == 0]:
            raise InputError(
                f"agent {name!r} played {card_name(card)}, which its action mask forbids"
            )
        return cards

    def state(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """What the agent remembers of these games, as arrays."""
        self.require_state()
        found = self.agent.get_state(self._first + slots) if self.has_memory and len(slots) else {}
        return {name: np.array(array) for name, array in found.items()}

    def load_state(self, slots: np.ndarray, state: dict[str, np.ndarray]) -> None:
        """Give back what `state` returned, once these games have been started."""
        if self.has_memory and len(slots):
            self.agent.set_state(self._first + slots, state)

    def require_state(self) -> None:
        """Raises an InputError unless the agent's memory can be saved."""
        for member in getattr(self.agent, "members", ()):
            if isinstance(member, Seat):
                member.require_state()
        if self.has_memory and not all(hasattr(self.agent, f"{v}_state") for v in ("get", "set")):
            raise InputError(
                f"agent {self.name!r} has a memory, and a run could not resume against it: "
                "give it the methods get_state(games) and set_state(games, state)"
            )
