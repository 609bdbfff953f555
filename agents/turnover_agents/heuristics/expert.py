"""A rule-based agent that looks one trick ahead.

Each card has a price in tricks: the value of keeping it, minus the value of turning the card under
it. A reply scores the trick if it wins, minus its price. A lead costs its price plus the score of
the opponent's best reply. That reply comes from the opponent's row, or from the hidden hand with a
probability that is computed from the unseen cards.

Card arrays here are (13, 4, N), by rank and suit, so that sums along a suit run over whole rows.
"""

from dataclasses import dataclass

import numpy as np

from turnover_agents.heuristics.baselines import RuleAgent, beats
from turnover_env import LAYOUT, rules
from turnover_env.cards import CARDS, RANKS, SUITS, TRUMP

_NOT_HELD = np.float32(99)  # the price of a card that a player does not have; above any real one


@dataclass(frozen=True)
class Weights:
    """The agent's parameters, with values in tricks, as fitted by `benchmarks/tune_expert.py`."""

    side_top: float = 0.87  # a side suit's best card
    side_decay: float = 0.39  # how fast the value falls with each higher card of the suit
    trump_base: float = 0.56  # any trump
    trump_top: float = 0.57  # added for the best trump
    trump_decay: float = 0.49  # how fast that addition falls with each higher trump
    unseen_higher: float = 0.66  # the weight of an unseen higher card; one in the other row has 1
    own_higher: float = 0.34  # the weight of a higher card of the same player
    ruffed: float = 0.35  # share of a side card's value lost if the other row lacks the suit
    uncover: float = 0.18  # turning a face-down card
    secret: float = 0.05  # keeping a card in the hand
    guard: float = 0.09  # keeping one of a side suit's last cards, when holding trumps
    reply_trick: float = 1.06  # winning the trick as the follower
    lead_trick: float = 1.01  # the same, in the leader's estimate of a reply
    reply_price: float = 0.92  # how much the price of the opponent's reply counts
    hand_winner: float = 0.33  # the price of a winning reply from the secret hand
    lead_trump: float = 0.15  # leading a trump
    draw_trumps: float = 0.06  # the same, for each trump held beyond the opposite row's
    lead_length: float = 0.1  # leading a suit, for each card held beyond the opposite row's


def _sum_above(cards: np.ndarray) -> np.ndarray:
    """For each card, the sum of `cards` over the higher ranks of its suit."""
    result = np.zeros_like(cards)
    for rank in range(RANKS - 2, -1, -1):
        result[rank] = result[rank + 1] + cards[rank + 1]
    return result


def _cheapest_below(prices: np.ndarray) -> np.ndarray:
    """For each card, the least of `prices` over the lower ranks of its suit."""
    result = np.full_like(prices, _NOT_HELD)
    for rank in range(1, RANKS):
        result[rank] = np.minimum(result[rank - 1], prices[rank - 1])
    return result


def _cheapest_above(prices: np.ndarray) -> np.ndarray:
    """For each card, the least of `prices` over the higher ranks of its suit."""
    return _cheapest_below(prices[::-1])[::-1]


def _by_card_number(cards: np.ndarray) -> np.ndarray:
    """A card array (13, 4, N) as (N, 52)."""
    return cards.T.reshape(-1, CARDS)


class _Table:
    """What the observers know of the cards, as card arrays of 0 and 1.

    Attributes:
        hand: The observer's hand.
        mine: The observer's playable cards, in the hand or in the row.
        theirs: The opponent's face-up row.
        covering: The cards of either row that lie on a face-down card.
        unseen: The cards that are face down or in the opponent's hand.
        maybe_secret: The unseen cards, except those of suits that the opponent's hand lacks.
        is_trump: bool (4, 1): marks the trump suit, if there is one.
    """

    def __init__(self, observations: np.ndarray, variant: int) -> None:
        self.has_trump = bool(rules.trumps(variant))
        self.is_trump = (np.arange(SUITS) == TRUMP)[:, None] & self.has_trump
        self.only_hand_follows = bool(variant & rules.HAND_FOLLOWS)
        columns = np.ascontiguousarray(observations[:, : LAYOUT["played_at"].start].T)

        def cards(name: str) -> np.ndarray:
            return columns[LAYOUT[name]].reshape(SUITS, RANKS, -1).swapaxes(0, 1)

        self.hand = cards("hand")
        self.mine = self.hand + cards("row")
        self.theirs = cards("opponent_row")
        self.covering = cards("covering")

        # Every deck has spades and aces, and the observation uses their flags for the rules.
        suits = columns[LAYOUT["deck_suits"]].copy()
        ranks = columns[LAYOUT["deck_ranks"]].copy()
        suits[-1] = ranks[-1] = 1
        deck = ranks[:, None] * suits
        self.unseen = deck - self.mine - self.theirs - cards("played") - cards("opponent_played")
        self.maybe_secret = self.unseen * (1 - columns[LAYOUT["opponent_voids"]])
        self._candidates = self.maybe_secret.sum(axis=(0, 1))

        # Both hands were dealt the same number of cards, so the opponent's size follows from the
        # observer's and from the cards that each has played from the hand.
        played_difference = cards("from_hand") * (cards("played") - cards("opponent_played"))
        self._secret_size = (self.hand + played_difference).sum(axis=(0, 1))

    def chance_in_hand(self, count: np.ndarray) -> np.ndarray:
        """The chance that the opponent's hand has any of `count` (..., N) `maybe_secret` cards."""
        total = np.zeros_like(count)
        for drawn in range(int(self._secret_size.max())):
            # The chance that the hand's next card is one of them, if none was so far.
            next_card = np.minimum(count / np.maximum(self._candidates - drawn, 1), 1)
            total += (self._secret_size > drawn) * (1 - total) * next_card
        return total


class ExpertAgent(RuleAgent):
    """Scores cards from the opponent's row, the unseen cards and what each play uncovers."""

    def __init__(self, weights: Weights | None = None, seed: int | None = None) -> None:
        super().__init__(seed)
        self._weights = weights or Weights()

    def scores(self, observations: np.ndarray, variant: int) -> np.ndarray:
        following = observations[:, LAYOUT["following"].start] > 0
        scores = np.empty((len(observations), CARDS), np.float32)
        if following.any():
            scores[following] = self._reply_scores(observations[following], variant)
        if not following.all():
            scores[~following] = self._lead_scores(observations[~following], variant)
        return scores

    def _reply_scores(self, observations: np.ndarray, variant: int) -> np.ndarray:
        """The scores (N, 52) for observers who follow."""
        prices = self._own_prices(_Table(observations, variant))
        led = observations[:, LAYOUT["led"]].argmax(axis=1)
        wins = beats(variant)[led]
        return np.float32(self._weights.reply_trick) * wins - _by_card_number(prices)

    def _lead_scores(self, observations: np.ndarray, variant: int) -> np.ndarray:
        """The scores (N, 52) for observers who lead."""
        weights = self._weights
        table = _Table(observations, variant)
        extra_length = table.mine.sum(axis=0) - table.theirs.sum(axis=0)
        trump_bonus = weights.lead_trump + weights.draw_trumps * extra_length
        side_bonus = weights.lead_length * extra_length
        bonus = np.where(table.is_trump, trump_bonus, side_bonus)
        return _by_card_number(bonus - self._own_prices(table) - self._best_reply(table))

    def _own_prices(self, table: _Table) -> np.ndarray:
        """What each card would cost the observer, who also values keeping its hand secret."""
        return self._prices(table, table.mine, table.theirs) + self._weights.secret * table.hand

    def _prices(self, table: _Table, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """What each card would cost the player who holds `own` and faces `other`."""
        weights = self._weights
        higher = _sum_above(other + weights.unseen_higher * table.unseen + weights.own_higher * own)
        length, other_length = own.sum(axis=0), other.sum(axis=0)
        need_not_follow = (other_length == 0) | table.only_hand_follows
        may_be_ruffed = need_not_follow & (other_length[TRUMP] > 0) & table.has_trump
        share_kept = 1 - np.float32(weights.ruffed) * may_be_ruffed
        prices = weights.side_top * np.exp(-weights.side_decay * higher) * share_kept
        if table.has_trump:
            prices += weights.guard / np.maximum(length, 1) * (length[TRUMP] > 0)
            trump_strength = np.exp(-weights.trump_decay * higher[:, TRUMP])
            prices[:, TRUMP] = weights.trump_base + weights.trump_top * trump_strength
        return prices - weights.uncover * table.covering

    def _best_reply(self, table: _Table) -> np.ndarray:
        """The score that the opponent can expect from its reply to each card."""
        weights = self._weights
        prices = weights.reply_price * self._prices(table, table.theirs, table.mine)
        prices = np.where(table.theirs > 0, prices, _NOT_HELD)
        cheapest_in_suit = prices.min(axis=0)

        # The scores of replies from the row. To ruff is to play a trump on a side suit.
        overtake = weights.lead_trick - _cheapest_above(prices)
        follow = np.maximum(overtake, -_cheapest_below(prices))
        ruff = weights.lead_trick - (cheapest_in_suit[TRUMP] if table.has_trump else _NOT_HELD)
        # The floor of -1 is for an empty row, when the reply comes from the hand whatever is led.
        discard = np.maximum(-cheapest_in_suit.min(axis=0), -1)
        ruff_or_discard = np.maximum(ruff, discard)

        # The chances that the hand can win or follow, and the score of a win from the hand.
        hand_wins = table.chance_in_hand(_sum_above(table.maybe_secret))
        hand_follows = table.chance_in_hand(table.maybe_secret.sum(axis=0))
        trump_price = weights.trump_base * table.is_trump.astype(np.float32)
        from_hand = weights.lead_trick - weights.hand_winner - trump_price

        if table.only_hand_follows:
            off_suit = np.where(table.is_trump, discard, ruff_or_discard)
            return hand_wins * from_hand + (1 - hand_follows) * np.maximum(follow, off_suit)
        if_row_has_suit = follow + hand_wins * np.maximum(from_hand - follow, 0)
        if_row_lacks_suit = hand_wins * from_hand + (1 - hand_follows) * ruff_or_discard
        return np.where(cheapest_in_suit < _NOT_HELD, if_row_has_suit, if_row_lacks_suit)
