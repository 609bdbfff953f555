"""An agent that chooses its cards by calling a function from a prompt to a reply."""

import errno
import os
import secrets
import sys
import threading
from collections import Counter
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from turnover_agents.core.mixture import Mixture
from turnover_agents.core.protocol import FORFEIT, ServiceError, ShippedAgent
from turnover_agents.core.validation import checked
from turnover_agents.text.call_log import Call, CallLog, read_calls
from turnover_agents.text.prompt import first_prompt, retry_prompt
from turnover_agents.text.replies import Reading, Reply, ReplyTotals, read_reply
from turnover_agents.text.threads import map_in_threads
from turnover_env import card_name
from turnover_env.errors import InputError, count, one_of
from turnover_env.options import GameOptions
from turnover_env.text_files import user_path

MAX_CONCURRENCY = 1024
_TOTALS_LOCK = threading.Lock()  # Calls run in several threads.


class _Question(NamedTuple):
    """One decision that is put to the model."""

    prompt: str
    legal: list[int]
    occurrence: int  # how many times this seat has had this prompt before


class TextAgent(ShippedAgent):
    """Plays the card that `function(prompt)` answers. The prompt has the rules and the position.

    A forced card costs no call. A reply that plays no legal card gets one retry with the reason,
    and then forfeits the episode. An exception from `function` stops the evaluation, and does not
    count as a forfeit.

    Args:
        function: From a prompt to a reply, which is text or a `Reply`.
        concurrency: The largest number of calls that run at the same time, each in its own thread.
        log: A JSON Lines file, to which each prompt and reply is added.
        resume: Use each reply that `log` has for a prompt and these `settings` once, before calling
            again. A repeated evaluation then pays only for what it had not finished.
        settings: JSON values that name the model and all that affects its replies, such as
            `{"model": "mine-v2", "temperature": 0}`. `resume` needs them, since nothing else can
            tell one function from another.
    """

    def __init__(
        self,
        function: Callable[[str], str | Reply],
        *,
        concurrency: int = 1,
        log: str | os.PathLike[str] | None = None,
        resume: bool = False,
        settings: dict[str, Any] | None = None,
    ) -> None:
        one_of("resume", resume, (True, False))
        if resume and log is None:
            raise InputError("resume needs the log of the earlier calls")
        if resume and log and not settings:
            raise _missing_settings_error(user_path(log))
        self._function = function
        self._concurrency = count("concurrency", concurrency, 1, MAX_CONCURRENCY)
        # Without settings, the calls are logged under a random name, so they can still be resumed.
        settings = settings or {"unnamed": secrets.token_hex(4)}
        self._log = None if log is None else CallLog(user_path(log), settings, resume=resume)
        self._options: GameOptions | None = None
        self._reset_seat_state()

    def for_seat(self) -> Self:
        """A copy for one seat, with its own objective and its own totals."""
        seated = copy(self)
        seated._reset_seat_state()
        return seated

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Keep the game's options, since the prompts state the objective and the target."""
        self._options = options

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """A legal card or `FORFEIT` (N,) for each row."""
        rows, legal = checked(observations, action_masks)
        cards = legal.argmax(axis=1)
        unforced = np.flatnonzero(legal.sum(axis=1) > 1)
        questions = [self._question(rows[row], legal[row]) for row in unforced]
        try:
            cards[unforced] = map_in_threads(
                self._choose, questions, self._concurrency, self._announce_wait
            )
        except ServiceError as error:
            if advice := self._resume_advice():
                raise ServiceError(error.errno, f"{error.strerror}. {advice}") from error.__cause__
            raise
        except KeyboardInterrupt:
            if advice := self._resume_advice():
                print(advice, file=sys.stderr)
            raise
        return cards

    def prompt(self, observation: np.ndarray) -> str:
        """The prompt for one observation (D,)."""
        return first_prompt(observation, self._options)

    def _reset_seat_state(self) -> None:
        self._totals = ReplyTotals()
        self._opponent: str | None = None  # set by `name_opponent`
        self._pairing_log: CallLog | None = None  # a tournament's log, set by `keep_calls`
        self._occurrences: Counter[int] = Counter()  # by the hash of a prompt

    def _question(self, observation: np.ndarray, mask: np.ndarray) -> _Question:
        prompt = self.prompt(observation)
        occurrence = self._occurrences[hash(prompt)]
        self._occurrences[hash(prompt)] += 1
        return _Question(prompt, np.flatnonzero(mask).tolist(), occurrence)

    def _choose(self, question: _Question, stopping: threading.Event) -> int:
        """The model's card, with one retry, or else FORFEIT."""
        reading = self._ask(question, question.prompt, attempt=1)
        if reading.problem and not stopping.is_set():
            reading = self._ask(question, retry_prompt(question.prompt, reading.problem), attempt=2)
        return FORFEIT if reading.card is None else reading.card

    def _ask(self, question: _Question, prompt: str, attempt: int) -> Reading:
        """Get one reply to `prompt`, from a log if possible, and read, count and log it."""
        reply, logs_without_reply = self._look_up(prompt, question.occurrence)
        if reply is None:
            reply = self._call(prompt)
        reading = read_reply(reply, question.legal)
        with _TOTALS_LOCK:
            self._totals.add(reply, reading.cause, attempt)
        for log in logs_without_reply:
            call = Call(
                settings=log.settings,
                opponent=self._opponent,
                occurrence=question.occurrence,
                prompt=prompt,
                reply=reply,
                attempt=attempt,
                card=None if reading.card is None else card_name(reading.card),
                cause=reading.cause,
                problem=reading.problem,
            )
            try:
                log.add(call)
            except OSError as error:
                # A tournament would count any other kind of error as the model's fault.
                message = f"{log.path} cannot be written: {error.strerror}"
                raise ServiceError(error.errno, message) from error
        return reading

    def _look_up(self, prompt: str, occurrence: int) -> tuple[Reply | None, list[CallLog]]:
        """An earlier reply to `prompt`, or None, and the logs that were searched in vain."""
        searched: list[CallLog] = []
        for log in self._pairing_log, self._log:
            if log is None:
                continue
            reply = log.earlier_reply(prompt, self._opponent, occurrence)
            if reply is not None:
                return reply, searched
            searched.append(log)
        return None, searched

    def _call(self, prompt: str) -> Reply:
        """Call the function. Any failure becomes a ServiceError, which stops the evaluation."""
        try:
            answer = self._function(prompt)
        except ServiceError:
            raise
        except Exception as error:
            message = f"the function of a TextAgent failed with {type(error).__name__}: {error}"
            raise ServiceError(errno.EIO, message) from error
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        if not isinstance(reply.text, str):
            found = type(reply.text).__name__
            raise ServiceError(
                errno.EINVAL, f"the function of a TextAgent must return text, not {found}"
            )
        return reply

    def _announce_wait(self, calls: int) -> None:
        print(
            f"\nWaiting for the calls to {self._model_name()} that are under way ({calls}), so "
            "that their replies are not lost. Press Ctrl-C to abandon them.",
            file=sys.stderr,
        )

    def _resume_advice(self) -> str:
        """How to continue after a stop, or "". A tournament gives its own advice."""
        if self._log is None or self._pairing_log is not None:
            return ""
        return f"To go on without repeating a call, {self._how_to_resume(self._log)}"

    def _model_name(self) -> str:
        """How messages and logs refer to the model."""
        return "the function of a TextAgent"

    def _how_to_resume(self, log: CallLog) -> str:
        return f"give the TextAgent resume=True, settings={log.settings}"


def _missing_settings_error(log: Path) -> InputError:
    """The error for `resume` without settings. It lists the latest settings in the log."""
    message = (
        "resume needs settings that name the model, such as settings={'model': 'mine-v2'}, since "
        "another function may have written the log"
    )
    calls = read_calls(log) if log.exists() else []
    logged = [str(call.settings) for call in calls if call.settings != {}]
    known = list(dict.fromkeys(logged))  # in order, without repeats
    if known:
        message += f". The latest in {log} are {', '.join(known[-5:])}"
    return InputError(message)


def text_agents(agent: object) -> list[TextAgent]:
    """The agent if it is a `TextAgent`, or those among the members of a mixture."""
    if isinstance(agent, Mixture):
        return [found for member in agent.members for found in text_agents(member.agent)]
    return [agent] if isinstance(agent, TextAgent) else []


def reply_totals(*agents: object) -> ReplyTotals | None:
    """The totals of these seats' agents so far, or None if none is a language model."""
    return ReplyTotals.sum(each._totals for agent in agents for each in text_agents(agent))


def name_opponent(agent: object, opponent: object, name: str) -> None:
    """Tell a seat's agent whom it plays. That goes into its log, and never into a prompt."""
    # A language model's agent name changes when the user adds `resume`, but its model name stays.
    label = "+".join(model._model_name() for model in text_agents(opponent)) or name
    for each in text_agents(agent):
        each._opponent = label


def keep_calls(agent: object, path: Path) -> None:
    """Make a seat's agent answer from the log at `path`, and add its new calls to that.

    The caller must ensure that no other agent has written to that log.
    """
    for member, each in enumerate(text_agents(agent)):
        each._pairing_log = CallLog(path, {"member": member}, resume=True)


def logged_totals(paths: list[Path]) -> ReplyTotals | None:
    """The totals of the calls in these logs, or None if they have none."""
    calls = [call for path in paths if path.exists() for call in read_calls(path)]
    if not calls:
        return None
    totals = ReplyTotals(calls[0].prompt_version)
    for call in calls:
        totals.add(call.reply, call.cause, call.attempt)
    return totals
