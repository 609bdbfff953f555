"""Every caller plays an agent through a `Seat`, which tells it of games and checks its cards."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from turnover_agents.core.protocol import FORFEIT, ShippedAgent
from turnover_env import card_name
from turnover_env.cards import CARDS
from turnover_env.errors import InputError
from turnover_env.options import GameOptions

# One agent may have several seats, so each seat numbers its games from a start of its own.
_FIRST_NUMBERS = itertools.count(0, 1 << 32)
ONE_SLOT = np.zeros(1, np.int64)  # the `slots` of a caller that plays one game at a time
MAX_CARDS_IN_A_ROW = 2  # a player replies to one trick and then leads the next

_Mask = TypeVar("_Mask")


def has_memory(agent: Any) -> bool:
    """Whether `agent` is told which game each row belongs to."""
    return hasattr(agent, "start_games") and "games" in inspect.signature(agent.act).parameters


def is_one_integer_per_row(answer: np.ndarray, rows: int) -> bool:
    """Whether an agent's `answer` has the shape (rows,) and an integer type."""
    return answer.shape == (rows,) and answer.dtype.kind in "iu"


class Seat:
    """An agent in one seat of some games.

    In all methods, `slots` (N,) are the caller's indices of those games, `observations` are
    (N, 560) and `masks` are (N, 52).
    """

    def __init__(self, agent: Any, name: str) -> None:
        # An agent that stores what it is told of a game has a copy for each seat, so that one
        # object can play different games at once.
        self.agent: Any = agent.for_seat() if isinstance(agent, ShippedAgent) else agent
        self.name = name
        self.has_memory = has_memory(agent)
        self._first_number = next(_FIRST_NUMBERS)

    def start(self, slots: np.ndarray, options: GameOptions) -> None:
        """Tell the agent of new episodes, if it has a method for that."""
        if len(slots) and hasattr(self.agent, "start_games"):
            self.agent.start_games(self._first_number + np.sort(slots), options)

    def answer(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """What the agent returns, unchecked."""
        # The agent gets a copy of the masks, so that it cannot edit what it is checked against.
        if not self.has_memory:
            return np.asarray(self.agent.act(observations, masks.copy()))
        # The rows are sorted by slot, since the caller's order might identify their deals.
        order = slots.argsort()
        games = self._first_number + slots[order]
        cards = np.asarray(self.agent.act(observations[order], masks[order], games=games))
        if cards.shape != order.shape:
            return cards  # the caller's check reports the wrong shape
        return cards[order.argsort()]

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """A legal card (N,) for each row. Any other answer is an InputError."""
        cards = self.checked(self.answer(observations, masks, slots), masks)
        if (cards == FORFEIT).any():
            raise InputError(f"agent {self.name!r} found no legal card, and cannot forfeit here")
        return cards

    def checked(self, cards: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return `cards` (N,), or raise an InputError unless each is legal or is FORFEIT."""
        if not is_one_integer_per_row(cards, len(masks)):
            raise InputError(
                f"agent {self.name!r} must return integers of shape ({len(masks)},), "
                f"not {cards.dtype} of shape {cards.shape}"
            )
        is_played = cards != FORFEIT
        played = cards[is_played]
        out_of_range = played[(played < 0) | (played >= CARDS)]
        if len(out_of_range):
            raise InputError(
                f"agent {self.name!r} returned {out_of_range[0]}, which is no card in 0..51"
            )
        illegal = played[masks[is_played, played] == 0]
        if len(illegal):
            raise InputError(
                f"agent {self.name!r} played {card_name(illegal[0])}, which its action mask forbids"
            )
        return cards

    def state(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """A copy of what the agent remembers of these games, as arrays."""
        self.require_state()
        if not (self.has_memory and len(slots)):
            return {}
        state = self.agent.get_state(self._first_number + slots)
        return {name: np.array(array) for name, array in state.items()}

    def load_state(self, slots: np.ndarray, state: dict[str, np.ndarray]) -> None:
        """Restore what `state` returned. These games must have been started."""
        if self.has_memory and len(slots):
            self.agent.set_state(self._first_number + slots, state)

    def require_state(self) -> None:
        """Raise an InputError unless the agent's memory, and that of any members, can be saved."""
        for member in getattr(self.agent, "members", ()):
            if isinstance(member, Seat):
                member.require_state()
        can_save = hasattr(self.agent, "get_state") and hasattr(self.agent, "set_state")
        if self.has_memory and not can_save:
            raise InputError(
                f"agent {self.name!r} has a memory, and a run could not resume against it: "
                "give it the methods get_state(games) and set_state(games, state)"
            )


def opponent_turns(to_move: Callable[[], _Mask]) -> Iterator[_Mask]:
    """Yield the games in which the opponent must play a card. The caller plays it each time.

    Args:
        to_move: Returns the games in which it is now the opponent's turn: a bool for one game, or
            a bool array or tensor (N,). A tensor is never read, since that would wait for its
            device. So with tensors there are always two iterations, and a mask may be all False.
    """
    for _ in range(MAX_CARDS_IN_A_ROW):
        turn = to_move()
        if turn is False or (isinstance(turn, np.ndarray) and not turn.any()):
            return
        yield turn
