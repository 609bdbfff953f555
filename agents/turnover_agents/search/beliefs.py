"""How likely each possible hand of the opponent is, given how the opponent has played."""

import numpy as np
from numba.extending import register_jitable

from turnover_agents.search.model import Model
from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CARDS
from turnover_env.engine.bits import lowest, size
from turnover_env.engine.games import FIELDS, Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import any_hand, read
from turnover_env.engine.numba_kernels import position_at
from turnover_env.engine.sampling import sample_worlds
from turnover_env.observation import TIMES

ALL_HANDS = 325  # the most hands of two cards that the opponent could have
_RECENT_PLAYS = 6  # how many of the opponent's latest plays are used as evidence
_SMOOTHING = 0.05  # added to each play's probability, since the opponent may differ from the model


def weigh_hands(
    model: Model | None, rows: np.ndarray, limit: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `limit` possible hands (N, K) for each of the observations `rows`, and their chances.

    The opponent is assumed to play as `model` predicts. With None, all hands are equally likely.
    Where there are fewer than K hands, the last entries have a chance of 0.
    """
    may_repeat = model is None or model.may_repeat_hands
    hands, is_listed = listed_hands(rows, limit, rng, may_repeat=may_repeat)
    weights = is_listed.astype(np.float64)
    if model is not None:
        # An observation with only one possible hand needs no evidence.
        has_several_hands = is_listed.sum(axis=1, keepdims=True) > 1
        entries = np.flatnonzero(is_listed & has_several_hands)  # indices into `hands.ravel()`
        worlds = sample_worlds(rows, hands, rng).take(entries)
        world_of_play, cards, before = past_choices(worlds, with_leads=model.explains_leads)
        entry_of_play = entries[world_of_play]

        # A forced play has a chance of 1.
        chances = np.ones(len(cards))
        legal_sets, _ = before.legal()
        unforced = np.flatnonzero(np.bitwise_count(legal_sets) > 1)
        roots = entry_of_play[unforced] // hands.shape[1]
        chances[unforced] = model.play_chances(before.take(unforced), cards[unforced], roots)
        np.multiply.at(weights.reshape(-1), entry_of_play, chances + _SMOOTHING)
    return hands, weights / weights.sum(axis=1, keepdims=True)


def draw_hands(
    hands: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` hands (N, count) from each row of `hands` and `weights` (N, K), in random order."""
    # Systematic sampling gives each hand its share of the deals, with little variance.
    quantiles = (np.arange(count) + rng.random((len(hands), 1))) / count
    boundaries = weights.cumsum(axis=1)[:, :-1]
    columns = (boundaries[:, None, :] < quantiles[:, :, None]).sum(axis=2)
    return np.take_along_axis(hands, rng.permuted(columns, axis=1), axis=1)


def listed_hands(
    rows: np.ndarray, limit: int, rng: np.random.Generator, *, may_repeat: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `limit` possible hands (N, K) for each of `rows`, and a mask (N, K) without padding.

    Where more hands are possible, these are a uniform sample. With `may_repeat`, the sample covers
    the unseen cards evenly, but may contain a hand twice.
    """
    hands, counts = _sample_hands(rows, limit, True if may_repeat else None, rng)
    hands = np.ascontiguousarray(hands[:, : counts.max()])
    is_listed = np.arange(hands.shape[1]) < counts[:, None]
    return hands, is_listed


@compiled
def possible_hands(observation: np.ndarray) -> np.ndarray:
    """Every possible hand of the opponent, as sets, int64 (K,)."""
    known = read(observation, np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8))
    hands = [0]
    for _ in range(known.secret_size):
        larger_hands = []
        for hand in hands:
            # A hand is extended only by cards below its lowest, so that each set is made once.
            stop = lowest(hand) if hand else CARDS
            for card in range(stop):
                if (known.maybe_secret >> card) & 1:
                    larger_hands.append(hand | (1 << card))
        hands = larger_hands
    return np.array(hands)


@register_jitable
def _combinations(items: int, chosen: int) -> int:
    """`math.comb`, which numba does not support."""
    ways = 1
    for index in range(chosen):
        ways = ways * (items - index) // (index + 1)
    return ways


@compiled
def _sample_hands(
    rows: np.ndarray, limit: int, may_repeat: bool | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `limit` possible hands (N, limit) for each of `rows`, and how many there are (N,).

    `may_repeat` is True or None. None takes the place of False, because numba then does not compile
    `_evenly_spread_hands`.
    """
    chosen = np.empty((len(rows), limit), np.int64)
    counts = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        known = read(rows[row], np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8))
        if _combinations(size(known.maybe_secret), known.secret_size) > ALL_HANDS:
            # Hands of more than two cards can be too many to list, so they are drawn independently.
            hands = np.empty(limit, np.int64)
            for index in range(limit):
                hands[index] = any_hand(known, rng)
        else:
            hands = possible_hands(rows[row])
        can_spread = len(hands) > limit and known.secret_size <= rules.HAND_CARDS
        if may_repeat is not None and can_spread:
            hands = _evenly_spread_hands(hands, limit, rng)

        # A partial Fisher-Yates shuffle draws without replacement.
        count = min(len(hands), limit)
        for index in range(count):
            drawn = index + int(rng.random() * (len(hands) - index))
            chosen[row, index] = hands[drawn]
            hands[drawn] = hands[index]
        # The padding is a possible hand too, so that a world can be sampled for every entry.
        chosen[row, count:] = chosen[row, 0]
        counts[row] = count
    return chosen, counts


@compiled
def _evenly_spread_hands(hands: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` uniform draws (count,) from all possible `hands` (K,), which cover the cards evenly.

    The hands are drawn in batches, within which no two share a card. Such a sample has the error of
    two or three times as many independent draws.
    """
    hand_size = size(hands[0])
    possible_cards = 0
    for hand in hands:
        possible_cards |= hand
    cards = np.array([card for card in range(CARDS) if (possible_cards >> card) & 1])
    hands_per_batch = len(cards) // hand_size

    sample = np.zeros(count, np.int64)
    for start in range(0, count, hands_per_batch):
        cards_dealt = min(hands_per_batch, count - start) * hand_size
        offset = rng.random()
        # Evenly spaced cards are dealt to the batch's hands, in a random order of the hands.
        receivers = np.arange(cards_dealt) // hand_size
        for index in range(cards_dealt):
            drawn = index + int(rng.random() * (cards_dealt - index))
            card = cards[int((index + offset) * len(cards) / cards_dealt)]
            sample[start + receivers[drawn]] |= 1 << card
            receivers[drawn] = receivers[index]
    return sample


def past_choices(
    worlds: Games, *, with_leads: bool = True, latest: int = _RECENT_PLAYS
) -> tuple[np.ndarray, np.ndarray, Games]:
    """The opponent's `latest` plays in each of `worlds`, or its replies only. There are P in all.

    Returns the index (P,) of each play's world, the card (P,) that was played, and P games as they
    were just before each play.
    """
    plays = _replay(
        worlds.fields, worlds.beneath, worlds.times, worlds.setup.variant, with_leads, latest
    )
    world_of_play = plays[:, 0]
    cards = plays[:, 1]
    before = worlds.take(world_of_play)
    before.fields[:] = plays[:, 2:].T
    is_later = before.times > before.position.count[:, None]
    before.times[is_later] = 0
    return world_of_play, cards, before


@compiled
def _replay(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    variant: int,
    with_leads: bool,
    latest: int,
) -> np.ndarray:
    """Replay each game from its first lead, and return seat 1's `latest` plays (P, 2 + FIELDS).

    A row holds the index of the game, the card, and the fields of the position before the play.
    """
    plays = np.empty((len(times) * latest, 2 + FIELDS), np.int64)
    filled = 0
    card_at_time = np.zeros(256, np.int64)  # large enough for any time that a byte can hold
    for game in range(len(times)):
        now = position_at(fields, game)
        for card in range(CARDS):
            card_at_time[times[game, card]] = card
        non_dealer_cards = (now.owned ^ ALL_CARDS) if now.mover == now.dealer else now.owned
        p = rules.opening(now.dealer, non_dealer_cards, now.hands, now.tops)
        play_count = 0
        for card in card_at_time[1 : now.count + 1]:
            is_reply = p.count & 1
            # Forced plays count too, since with another hand they would not have been forced.
            if p.mover == 1 and (with_leads or is_reply):
                # Once a game has `latest` rows, each play overwrites the oldest.
                row = plays[filled + play_count % latest]
                row[0] = game
                row[1] = card
                for index in range(FIELDS):
                    row[2 + index] = p[index]
                play_count += 1
            p = rules.play(p, card, np.int64(beneath[game, card]), variant)
        filled += min(play_count, latest)
    return plays[:filled]
