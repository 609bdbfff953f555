"""A model's reply, what it comes to, and the totals over many replies."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from turnover_agents.text.card_reading import chosen_card
from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_env import card_name

CAUSES = ("cut_off", "refusal", "unreadable", "illegal")  # why a reply plays no card
TOKENS = ("prompt_tokens", "completion_tokens", "reasoning_tokens")
# Finish reasons. Mistral has `model_length` for a full context, and vLLM stops a `repetition`.
CUT_OFF = ("length", "max_tokens", "model_length", "repetition")
FILTERED = ("content_filter", "refusal")


@dataclass(frozen=True)
class Reply:
    """What the function of a `TextAgent` may return in place of a string, to say more."""

    text: str
    """The reply, without any reasoning that the server has set apart."""
    finish_reason: str | None = None
    """As OpenAI's API gives it. `"length"` means cut off, and `"content_filter"` a refusal."""
    reasoning: str | None = None
    """It is logged, and never searched for a card."""
    refusal: str | None = None
    """The model's words, if it declined to answer."""
    served_model: str | None = None
    """The name that the server gave its model."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    """These include the `reasoning_tokens`."""
    reasoning_tokens: int | None = None


class Reading(NamedTuple):
    """A legal card, or else the reason that there is none."""

    card: int | None
    cause: str | None = None  # one of CAUSES
    problem: str | None = None  # the cause in words, for the model


def read_reply(reply: Reply, legal: Collection[int]) -> Reading:
    """The card of `legal` that `reply` plays."""
    if reply.finish_reason in CUT_OFF:
        return Reading(None, "cut_off", "it was too long and was cut off")
    if reply.refusal or reply.finish_reason in FILTERED:
        return Reading(None, "refusal", "it declined to answer")
    card = chosen_card(reply.text)
    if card is None:
        return Reading(None, "unreadable", "it did not give exactly one card as its answer")
    if card not in legal:
        return Reading(None, "illegal", f"{card_name(card)} is not one of your legal cards")
    return Reading(card)


@dataclass
class ReplyTotals:
    """The replies of one language model that a result rests on, including any from a log."""

    prompt_version: int = PROMPT_VERSION
    """Scores under different versions cannot be compared."""
    calls: int = 0
    rejected: dict[str, int] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0))
    """The replies that played no card: "cut_off", "refusal", "unreadable" and "illegal"."""
    forfeits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0))
    """Those of them that answered a retry, and so forfeited."""
    tokens: dict[str, int | None] = field(default_factory=lambda: dict.fromkeys(TOKENS))
    """The sums of the counts in `Reply`. A sum is None if no reply had that count."""
    served_models: list[str] = field(default_factory=list)
    """The names that the server gave its model."""

    def add(self, reply: Reply, cause: str | None, attempt: int) -> None:
        """Count one reply. `attempt` is 1, or 2 for the retry."""
        self.calls += 1
        if cause:
            self.rejected[cause] += 1
        if cause and attempt == 2:
            self.forfeits[cause] += 1
        self._add_usage({name: getattr(reply, name) for name in TOKENS}, [reply.served_model])

    @classmethod
    def sum(cls, parts: Iterable["ReplyTotals | None"]) -> "ReplyTotals | None":
        """The totals of all `parts`, or None if there are none."""
        total = None
        for part in filter(None, parts):
            total = total or cls(part.prompt_version)
            total.calls += part.calls
            for cause in CAUSES:
                total.rejected[cause] += part.rejected[cause]
                total.forfeits[cause] += part.forfeits[cause]
            total._add_usage(part.tokens, part.served_models)
        return total

    def to_dict(self) -> dict[str, Any]:
        """The fields as a JSON-serializable dict."""
        return asdict(self)

    def _add_usage(self, tokens: dict[str, int | None], models: Iterable[str | None]) -> None:
        for name, count in tokens.items():
            if count is not None:
                self.tokens[name] = (self.tokens[name] or 0) + count
        self.served_models = sorted({*self.served_models, *filter(None, models)})
