"""The reward of a reply to a row of `turnover data --prompts`, for TRL's `GRPOTrainer`."""

from collections.abc import Callable, Sequence
from typing import Any

from turnover_agents.text.replies import Reply, read_reply
from turnover_env import parse_card

# Without it, no card would pay as much as the worst card, and nothing would teach the form.
NO_CARD_PENALTY = 1.0


def card_reward(eos_token_id: int | Sequence[int]) -> Callable[..., list[float]]:
    """A function for `GRPOTrainer(reward_funcs=...)`, over the rows of `turnover data --prompts`.

    It pays minus the tricks by which the reply's card is below the best, and reads replies as
    `grade` does. A reply that plays no legal card gets one trick less than the worst card.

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
            text = completion if isinstance(completion, str) else completion[-1].get("content")
            has_ended = len(tokens) > 0 and tokens[-1] in end_tokens
            by_card = dict(zip(map(parse_card, names), margins, strict=True))
            card = read_reply(Reply(text or "", "stop" if has_ended else "length"), by_card).card
            value = min(margins) - NO_CARD_PENALTY if card is None else by_card[card]
            rewards.append(value - max(margins))
        return rewards

    return minus_tricks_lost
