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

_NOT_HELD = np.float32(99)  # the price of a card that a player does not have


@dataclass(frozen=True)
class Weights:
    """Values in tricks, fitted by `benchmarks/tune_expert.py`."""

    side_top: float = 0.87  # a side suit's best card
    side_decay: float = 0.39  # how fast the value falls with each higher card of the suit
    trump_base: float = 0.56  # any trump
    trump_top: float = 0.57  # added for the best trump
    trump_decay: float = 0.49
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


def _above(cards: np.ndarray) -> np.ndarray:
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


class _Table:
    """The cards that the observers see, each (13, 4, N), and probabilities for the hidden hand."""

    def __init__(self, observations: np.ndarray, variant: int) -> None:
        self.has_trump = bool(rules.trumps(variant))
        self.is_trump = (np.arange(SUITS) == TRUMP)[:, None] & self.has_trump
        self.only_hand_follows = bool(variant & rules.HAND_FOLLOWS)
        columns = np.ascontiguousarray(observations[:, : LAYOUT["played_at"].start].T)

        def cards(name: str) -> np.ndarray:
            return columns[LAYOUT[name]].reshape(SUITS, RANKS, -1).swapaxes(0, 1)

        self.hand, self.theirs = cards("hand"), cards("opponent_row")
        self.mine, self.covering = self.hand + cards("row"), cards("covering")
        suits, ranks = (columns[LAYOUT[name]].copy() for name in ("deck_suits", "deck_ranks"))
        suits[-1] = ranks[-1] = 1  # every deck has spades and aces
        deck = ranks[:, None] * suits
        self.unseen = deck - self.mine - self.theirs - cards("played") - cards("opponent_played")
        self.maybe_secret = self.unseen * (1 - columns[LAYOUT["opponent_voids"]])
        self._candidates = self.maybe_secret.sum(axis=(0, 1))
        # Both hands were dealt the same number of cards.
        spent = cards("from_hand") * (cards("played") - cards("opponent_played"))
        self._secret_size = (self.hand + spent).sum(axis=(0, 1))

    def secret_holds(self, count: np.ndarray) -> np.ndarray:
        """The chance that the secret hand has any of `count` cards that it might hold."""
        holds = np.zeros_like(count)
        for drawn in range(int(self._secret_size.max())):
            chance = np.minimum(count / np.maximum(self._candidates - drawn, 1), 1)
            holds += (self._secret_size > drawn) * (1 - holds) * chance
        return holds


class ExpertAgent(RuleAgent):
    """Scores cards from the opponent's row, the unseen cards and what each play uncovers."""

    def __init__(self, weights: Weights | None = None, seed: int | None = None) -> None:
        super().__init__(seed)
        self._weights = weights or Weights()

    def scores(self, observations: np.ndarray, variant: int) -> np.ndarray:
        following = observations[:, LAYOUT["following"].start] > 0
        scores = np.empty((len(observations), CARDS), np.float32)
        for rows, score in ((following, self._replies), (~following, self._leads)):
            if rows.any():
                scores[rows] = score(observations[rows], variant)
        return scores

    def _replies(self, observations: np.ndarray, variant: int) -> np.ndarray:
        t, w = _Table(observations, variant), self._weights
        price = self._prices(t, t.mine, t.theirs) + w.secret * t.hand
        wins = beats(variant)[observations[:, LAYOUT["led"]].argmax(axis=1)]
        return np.float32(w.reply_trick) * wins - price.T.reshape(-1, CARDS)

    def _leads(self, observations: np.ndarray, variant: int) -> np.ndarray:
        t, w = _Table(observations, variant), self._weights
        price = self._prices(t, t.mine, t.theirs) + w.secret * t.hand
        surplus = t.mine.sum(axis=0) - t.theirs.sum(axis=0)
        bonus = np.where(
            t.is_trump, w.lead_trump + w.draw_trumps * surplus, w.lead_length * surplus
        )
        score = bonus - price - self._best_reply(t)
        return score.T.reshape(-1, CARDS)

    def _prices(self, t: _Table, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """What each card would cost the player who holds `own` and faces `other`."""
        w = self._weights
        higher = _above(other + w.unseen_higher * t.unseen + w.own_higher * own)
        length, other_length = own.sum(axis=0), other.sum(axis=0)
        may_renounce = (other_length == 0) | t.only_hand_follows
        open_to_ruff = may_renounce & (other_length[TRUMP] > 0) & t.has_trump
        price = (
            w.side_top * np.exp(-w.side_decay * higher) * (1 - np.float32(w.ruffed) * open_to_ruff)
        )
        if t.has_trump:
            price += w.guard / np.maximum(length, 1) * (length[TRUMP] > 0)
            price[:, TRUMP] = w.trump_base + w.trump_top * np.exp(-w.trump_decay * higher[:, TRUMP])
        return price - w.uncover * t.covering

    def _best_reply(self, t: _Table) -> np.ndarray:
        """What the opponent can expect to earn by replying to each card."""
        w = self._weights
        prices = np.where(
            t.theirs > 0, w.reply_price * self._prices(t, t.theirs, t.mine), _NOT_HELD
        )
        overtake = w.lead_trick - _cheapest_below(prices[::-1])[::-1]
        follow = np.maximum(overtake, -_cheapest_below(prices))
        cheapest = prices.min(axis=0)
        ruff = w.lead_trick - (cheapest[TRUMP] if t.has_trump else _NOT_HELD)
        ruff_or_discard = np.maximum(ruff, -cheapest.min(axis=0))
        # With an empty row, the reply comes from the hand whatever is led.
        ruff_or_discard = np.maximum(ruff_or_discard, -1)

        hand_wins = t.secret_holds(_above(t.maybe_secret))
        hand_follows = t.secret_holds(t.maybe_secret.sum(axis=0))
        from_hand = w.lead_trick - w.hand_winner - w.trump_base * t.is_trump.astype(np.float32)
        if t.only_hand_follows:
            renounce = np.where(t.is_trump, np.maximum(-cheapest.min(axis=0), -1), ruff_or_discard)
            return hand_wins * from_hand + (1 - hand_follows) * np.maximum(follow, renounce)
        row_has_suit = follow + hand_wins * np.maximum(from_hand - follow, 0)
        row_lacks_suit = hand_wins * from_hand + (1 - hand_follows) * ruff_or_discard
        return np.where(cheapest < _NOT_HELD, row_has_suit, row_lacks_suit)
