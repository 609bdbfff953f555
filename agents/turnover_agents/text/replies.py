"""A model's reply, the card that it plays, and the totals over many replies."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from turnover_agents.text.card_reading import chosen_card
from turnover_agents.text.prompt import PROMPT_VERSION
from turnover_env import card_name

CAUSES = ("cut_off", "refusal", "unreadable", "illegal")  # why a reply plays no card
TOKENS = ("prompt_tokens", "completion_tokens", "reasoning_tokens")
# The finish reasons of a reply that was cut off. Mistral gives `model_length` when the context is
# full, and vLLM gives `repetition` when it stops a model that repeats itself.
CUT_OFF = ("length", "max_tokens", "model_length", "repetition")
# The finish reasons of a reply that a content filter stopped, or that the model refused to give.
FILTERED = ("content_filter", "refusal")


@dataclass(frozen=True)
class Reply:
    """A reply with its details. The function of a `TextAgent` may return one, or a string."""

    text: str
    """The reply, without any reasoning that the server has set apart."""
    finish_reason: str | None = None
    """As OpenAI's API gives it. `"length"` means cut off, and `"content_filter"` a refusal."""
    reasoning: str | None = None
    """The model's reasoning. It is logged, and never searched for a card."""
    refusal: str | None = None
    """The model's words, if it declined to answer."""
    served_model: str | None = None
    """The name that the server gave its model."""
    prompt_tokens: int | None = None
    """The number of tokens in the prompt."""
    completion_tokens: int | None = None
    """The number of tokens that the model wrote, including the `reasoning_tokens`."""
    reasoning_tokens: int | None = None
    """The number of tokens in the reasoning."""


class Reading(NamedTuple):
    """A legal card, or else the reason that there is none."""

    card: int | None
    cause: str | None = None  # one of CAUSES
    problem: str | None = None  # the cause in words, for the model


def read_reply(reply: Reply, legal: Collection[int]) -> Reading:
    """The card that `reply` plays if it is one of `legal`, or else the reason for rejecting it."""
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
    """Totals over one language model's replies in a result, including any read from a log."""

    prompt_version: int = PROMPT_VERSION
    """The version of the prompt. Scores under different versions cannot be compared."""
    calls: int = 0
    """The number of replies, including those to retries."""
    rejected: dict[str, int] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0))
    """The replies that played no card, by cause: "cut_off", "refusal", "unreadable", "illegal"."""
    forfeits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0))
    """The rejected replies that answered a retry, and so forfeited, by the same causes."""
    tokens: dict[str, int | None] = field(default_factory=lambda: dict.fromkeys(TOKENS))
    """The sums of the counts in `Reply`. A sum is None if no reply had that count."""
    served_models: list[str] = field(default_factory=list)
    """The names that the server gave its model."""

    def add(self, reply: Reply, cause: str | None, attempt: int) -> None:
        """Count one reply. `attempt` is 1, or 2 for the retry."""
        self.calls += 1
        if cause:
            self.rejected[cause] += 1
            if attempt == 2:
                self.forfeits[cause] += 1
        tokens = {name: getattr(reply, name) for name in TOKENS}
        self._add_usage(tokens, [reply.served_model])

    @classmethod
    def sum(cls, parts: Iterable["ReplyTotals | None"]) -> "ReplyTotals | None":
        """The totals of all `parts`, or None if there are none."""
        present = [part for part in parts if part is not None]
        if not present:
            return None
        total = cls(present[0].prompt_version)
        for part in present:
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
        named_models = {model for model in models if model}
        self.served_models = sorted(named_models.union(self.served_models))
