"""An agent made of a function from a prompt to a reply."""

import errno
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from turnover_agents.core.protocol import FORFEIT, ServiceError
from turnover_agents.core.shipped_agent import ShippedAgent
from turnover_agents.core.validation import checked
from turnover_agents.text.call_log import CallLog
from turnover_agents.text.replies import read_card
from turnover_env import card_name, decode_observation, describe, describe_rules
from turnover_env.errors import InputError, count, one_of
from turnover_env.options import GameOptions
from turnover_env.text_files import user_path
from turnover_env.view import size_of

MAX_CONCURRENCY = 1024
_REQUEST = 'Choose one of your legal cards. End your reply with "Answer:" and that card.'


class TextAgent(ShippedAgent):
    """Plays the card that `function(prompt)` names. The prompt has the rules and the position.

    A forced card costs no call. An unreadable or illegal reply gets one retry with the reason, and
    then forfeits the episode. An exception from `function` stops the evaluation, and is no forfeit.

    Args:
        function: From a prompt to a reply, both text.
        concurrency: The most calls at the same time, in threads.
        log: A JSON Lines file, to which each prompt and reply is added.
        resume: Use each reply that `log` has for a prompt once, before calling again. A repeated
            evaluation then pays only for what it had not finished.
        settings: JSON values that tell this function from others in `log`.
    """

    def __init__(
        self,
        function: Callable[[str], str],
        *,
        concurrency: int = 1,
        log: str | os.PathLike[str] | None = None,
        resume: bool = False,
        settings: dict[str, Any] | None = None,
    ) -> None:
        one_of("resume", resume, (True, False))
        if resume and log is None:
            raise InputError("resume needs the log of the earlier calls")
        self._function = function
        self._concurrency = count("concurrency", concurrency, 1, MAX_CONCURRENCY)
        self._log = None if log is None else CallLog(user_path(log), settings or {}, resume=resume)
        self._options: GameOptions | None = None

    def for_seat(self) -> Self:
        """A copy for one seat, since an observation does not show what the game pays for."""
        return copy(self)

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Learn the reward and the target that the prompts state."""
        self._options = options

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """A legal card or `FORFEIT` (N,) for each row."""
        rows, legal = checked(observations, action_masks)
        cards, free = legal.argmax(axis=1), np.flatnonzero(legal.sum(axis=1) > 1)
        if self._concurrency == 1:
            cards[free] = list(map(self._choose, rows[free], legal[free]))
            return cards
        # After an error or Ctrl-C, `map` cancels the waiting calls, and those under way are logged.
        with ThreadPoolExecutor(self._concurrency) as pool:
            cards[free] = list(pool.map(self._choose, rows[free], legal[free]))
        return cards

    def prompt(self, observation: np.ndarray) -> str:
        """The prompt for one observation (D,)."""
        view = decode_observation(observation)
        options = asdict(self._options) if self._options else {}
        options |= {"episode": "match" if view.match else "round", **asdict(size_of(observation))}
        position = describe(observation)
        return f"{describe_rules(**options)}\n\n{position}\n\n{_REQUEST}"

    def _choose(self, observation: np.ndarray, mask: np.ndarray) -> int:
        prompt = first = self.prompt(observation)
        for attempt in 1, 2:
            earlier = self._log.earlier_reply(prompt) if self._log else None
            reply = self._call(prompt) if earlier is None else earlier
            try:
                card, problem = read_card(reply, np.flatnonzero(mask).tolist()), None
            except InputError as error:
                card, problem = FORFEIT, str(error)
            if self._log and earlier is None:
                name = None if problem else card_name(card)
                self._log.add(
                    prompt=prompt, reply=reply, attempt=attempt, card=name, problem=problem
                )
            if not problem:
                break
            prompt = (
                f"{first}\n\nYour last reply was refused, since {problem}. This is your last try."
            )
        return card

    def _call(self, prompt: str) -> str:
        try:
            reply = self._function(prompt)
        except ServiceError:
            raise
        except Exception as error:
            message = f"the function of a TextAgent failed with {type(error).__name__}: {error}"
            raise ServiceError(errno.EIO, message) from error
        if not isinstance(reply, str):
            raise InputError(
                f"the function of a TextAgent must return text, not {type(reply).__name__}"
            )
        return reply
