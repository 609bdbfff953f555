"""Seats that score an agent's faults. A fault loses only its episode."""

from enum import IntEnum
from typing import Protocol

import numpy as np

from turnover_agents.core.protocol import FORFEIT, ServiceError
from turnover_agents.core.seat import Seat
from turnover_env.cards import CARDS
from turnover_env.options import GameOptions


class Fault(IntEnum):
    """Why an agent forfeits. In an array of cards, a fault is stored as its negated value."""

    ILLEGAL = 1  # an illegal card, or an answer that is not a card
    CRASH = 2  # an exception, or the end of its process
    TIMEOUT = 3
    LOAD = 4  # the agent could not be imported or created


class Chooser(Protocol):
    """A seat whose `act` gives a legal card or a negated fault for each row."""

    def start(self, slots: np.ndarray, options: GameOptions) -> None: ...

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray: ...


class StrictSeat(Seat):
    """Its agent may forfeit a game. Any other fault is an error."""

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        cards = self.checked(self.answer(observations, masks, slots), masks)
        return np.where(cards == FORFEIT, -Fault.ILLEGAL, cards.astype(np.int64))


class GuardedSeat(Seat):
    """Its agent runs in this process, so it cannot be stopped if it hangs."""

    _unstarted: frozenset[int] = frozenset()

    def start(self, slots: np.ndarray, options: GameOptions) -> None:
        self._unstarted -= {*slots.tolist()}
        try:
            super().start(slots, options)
        except ServiceError:
            raise
        except (Exception, SystemExit):
            self._unstarted |= {*slots.tolist()}

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        # Row by row after a fault, so that only the games that cause it are lost. An agent with a
        # memory must not see a row twice, so it always gets one at a time.
        if len(slots) == 1 or not (self.has_memory or self._unstarted):
            cards = self._attempt(observations, masks, slots)
            if isinstance(cards, np.ndarray):
                return cards
            if len(slots) == 1:
                return np.array([-cards])
        cards = np.empty(len(slots), np.int64)
        for row in slots.argsort()[:, None] if self.has_memory else np.arange(len(slots))[:, None]:
            cards[row] = self.act(observations[row], masks[row], slots[row])
        return cards

    def _attempt(
        self, seen: np.ndarray, masks: np.ndarray, slots: np.ndarray
    ) -> np.ndarray | Fault:
        if int(slots[0]) in self._unstarted:
            return Fault.CRASH
        try:
            cards = self.answer(seen.copy(), masks, slots)
        except ServiceError:
            raise
        except (Exception, SystemExit):
            return Fault.CRASH
        if cards.shape != (len(masks),) or cards.dtype.kind not in "iu":
            return Fault.ILLEGAL
        cards = cards.astype(np.int64)
        allowed = masks[np.arange(len(cards)), cards % CARDS] != 0
        return np.where(allowed & (cards >= 0) & (cards < CARDS), cards, -Fault.ILLEGAL)
