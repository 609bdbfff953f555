"""The reward of a reply to a row of `turnover data --prompts`, for TRL's `GRPOTrainer`."""

from collections.abc import Callable, Sequence
from typing import Any

from turnover_agents.text.replies import Reply, read_reply
from turnover_env import parse_card

# In tricks. Without this penalty, a reply that plays no card would score the same as the worst
# card, and the model would have no reason to learn the format of an answer.
NO_CARD_PENALTY = 1.0


def card_reward(eos_token_id: int | Sequence[int]) -> Callable[..., list[float]]:
    """A function for `GRPOTrainer(reward_funcs=...)`, over the rows of `turnover data --prompts`.

    The reward is the value of the reply's card minus that of the best card, in tricks. Replies are
    read as in `grade`. A reply that plays no legal card gets one trick less than the worst card.

    Args:
        eos_token_id: The token that ends a reply, or all that do. A completion that ends with
            another was cut off, and plays no card.
    """
    end_tokens = {eos_token_id} if isinstance(eos_token_id, int) else set(eos_token_id)

    def minus_tricks_lost(
        completions: Sequence[Any],
        completion_ids: Sequence[Sequence[int]],
        cards: Sequence[Sequence[str]],
        values: Sequence[Sequence[float]],
        **other_columns: Any,
    ) -> list[float]:
        rewards = []
        rows = zip(completions, completion_ids, cards, values, strict=True)
        for completion, tokens, names, margins in rows:
            value_of_card = dict(zip(map(parse_card, names), margins, strict=True))
            reply = _as_reply(completion, tokens, end_tokens)
            card = read_reply(reply, legal=value_of_card).card
            value = min(margins) - NO_CARD_PENALTY if card is None else value_of_card[card]
            rewards.append(value - max(margins))
        return rewards

    return minus_tricks_lost


def _as_reply(completion: Any, tokens: Sequence[int], end_tokens: set[int]) -> Reply:
    """One of TRL's completions, which is a string or a list of chat messages, as a `Reply`."""
    text = completion if isinstance(completion, str) else completion[-1].get("content")
    has_ended = len(tokens) > 0 and tokens[-1] in end_tokens
    return Reply(text or "", finish_reason="stop" if has_ended else "length")
