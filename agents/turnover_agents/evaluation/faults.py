"""Seats that report an agent's fault as a forfeit, which loses only that episode."""

from enum import IntEnum
from typing import Protocol

import numpy as np

from turnover_agents.core.protocol import FORFEIT, ServiceError
from turnover_agents.core.seat import Seat, is_one_integer_per_row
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
    """A seat whose agent may return FORFEIT. Any other fault is an error."""

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        cards = self.checked(self.answer(observations, masks, slots), masks)
        return np.where(cards == FORFEIT, -Fault.ILLEGAL, cards.astype(np.int64))


class GuardedSeat(Seat):
    """A seat that turns exceptions and invalid answers into faults.

    Its agent runs in this process, so it cannot be stopped if it hangs.
    """

    _failed_to_start: frozenset[int] = frozenset()  # the slots for which `start_games` raised

    def start(self, slots: np.ndarray, options: GameOptions) -> None:
        self._failed_to_start -= set(slots.tolist())
        try:
            super().start(slots, options)
        except ServiceError:
            raise
        except (Exception, SystemExit):
            self._failed_to_start |= set(slots.tolist())

    def act(self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if len(slots) == 1:
            answer = self._attempt(observations, masks, slots)
            return np.array([-answer]) if isinstance(answer, Fault) else answer
        # After a fault the rows are repeated one by one, so that only the games that cause it are
        # lost. An agent with a memory must not see a row twice, so it always gets one at a time.
        if not (self.has_memory or self._failed_to_start):
            answer = self._attempt(observations, masks, slots)
            if not isinstance(answer, Fault):
                return answer
        cards = np.empty(len(slots), np.int64)
        order = slots.argsort() if self.has_memory else np.arange(len(slots))
        for row in order[:, None]:  # each is an index (1,), which keeps the batch axis
            cards[row] = self.act(observations[row], masks[row], slots[row])
        return cards

    def _attempt(
        self, observations: np.ndarray, masks: np.ndarray, slots: np.ndarray
    ) -> np.ndarray | Fault:
        """Ask the agent once. Returns what `act` does, or one fault if the whole call failed."""
        if int(slots[0]) in self._failed_to_start:
            return Fault.CRASH
        try:
            cards = self.answer(observations.copy(), masks, slots)
        except ServiceError:
            raise
        except (Exception, SystemExit):
            return Fault.CRASH
        if not is_one_integer_per_row(cards, len(masks)):
            return Fault.ILLEGAL
        cards = cards.astype(np.int64)
        is_card = (cards >= 0) & (cards < CARDS)
        is_allowed = masks[np.arange(len(cards)), cards % CARDS] != 0
        return np.where(is_card & is_allowed, cards, -Fault.ILLEGAL)
