"""The rules of Turnover Bridge. All other code takes them from here.

Each player has a row of 12 face-down cards under 12 face-up cards, and a secret hand of 2. Face-up
and hand cards are playable. The non-dealer leads; the follower must follow suit if able. The higher
spade wins the trick, else the higher card of the suit led, and the winner leads next. Uncovered
cards are turned once the trick is complete. A round ends at 14 tricks or 13-13. Every trick scores
a point, and a match ends after a round that leaves one player ahead and at the target. A
smaller game has fewer cards, and its round ends at a majority of its tricks, or with its last.

A `variant` is STANDARD or a sum of flags. With NO_TRUMP, only the suit led can win. With
HAND_FOLLOWS, only the hand must follow suit: if it cannot, any playable card will do.

The functions branch only on the variant, so each runs unchanged on plain ints and on arrays of
games. A set of cards is an integer with bit `card` set for each member.
"""

from typing import NamedTuple

from turnover_env.cards import ALL_CARDS, CARDS, CLUBS, RANKS, SPADES, SUITS, Ints

STANDARD, NO_TRUMP, HAND_FOLLOWS = 0, 1, 2
VARIANTS = 4  # every sum of those flags
PILES, MAX_PILES = 12, 13
HAND_CARDS, MAX_HAND_CARDS = 2, 12
MAX_LEGAL = 19  # with 7 piles and 12 hand cards
TRICKS = CARDS // 2


def majority(length: int) -> int:
    """The tricks that win a round of `length` tricks."""
    return length // 2 + 1


TRICKS_TO_WIN = majority(TRICKS)


class Position(NamedTuple):
    """A round in progress, apart from which card lies under which."""

    dealer: Ints  # seat
    hands: Ints  # set: dealt to either hand
    tops: Ints  # set: dealt face up to either row
    mover: Ints  # seat
    owned: Ints  # set: dealt to the mover, played or not
    playable: Ints  # set: face up or in hand, of either player
    played: Ints  # set
    count: Ints  # cards played; odd when the mover is following
    last: Ints  # the last card played, which is the card led when `count` is odd
    uncovered: Ints  # set: what the lead uncovered, still face down
    voids: Ints  # bit 4 * seat + suit: that seat's hand is known to lack that suit
    tricks0: Ints  # tricks taken by seat 0
    tricks1: Ints


def opening(dealer: Ints, non_dealer_cards: Ints, hands: Ints, tops: Ints) -> Position:
    """The position before the first lead."""
    zero = dealer * 0
    return Position(
        dealer, hands, tops, 1 - dealer, non_dealer_cards, hands | tops,
        zero, zero, zero, zero, zero, zero, zero,
    )  # fmt: skip


def suit_of(card: Ints) -> Ints:
    """`card // 13` for 0..51, without a slow division."""
    return (card * 5) >> 6


def suit_cards(suit: Ints) -> Ints:
    """The set of all cards of a suit."""
    return CLUBS << (RANKS * suit)


def trumps(variant: int) -> int:
    """The set of trump cards."""
    return 0 if variant & NO_TRUMP else SPADES


def beaters(led: Ints, variant: int) -> Ints:
    """The set of cards that win a trick against the card `led`."""
    # Spades have the highest numbers, so "numbered higher" covers trumping too.
    return (suit_cards(suit_of(led)) | trumps(variant)) & (-2 << led)


def following_cards(suit_led: Ints, hands: Ints, variant: int) -> Ints:
    """The cards of the set `suit_led` that a follower must choose from, if it has any."""
    return suit_led & hands if variant & HAND_FOLLOWS else suit_led


def replies(playable: Ints, hands: Ints, suit_led: Ints, variant: int) -> Ints:
    """The cards of `playable` that obey the duty to follow the set `suit_led` (empty on lead)."""
    follow = playable & following_cards(suit_led, hands, variant)
    # The shift gives all ones when `follow` is empty, and zero otherwise.
    return follow | (playable & ((follow - 1) >> 63))


def dealt_to(p: Position, seat: Ints) -> Ints:
    """The set of cards that were dealt to `seat`, and maybe cards that a small deck lacks."""
    return p.owned ^ (ALL_CARDS * (seat ^ p.mover))


def legal_cards(p: Position, variant: int) -> Ints:
    """The set of cards that the mover may play."""
    suit_led = suit_cards(suit_of(p.last)) * (p.count & 1)
    return replies(p.playable & p.owned, p.hands, suit_led, variant)


def play(p: Position, card: Ints, beneath: Ints, variant: int) -> Position:
    """The position after a legal `card` that lay on the card `beneath`, or on NO_CARD."""
    following = p.count & 1
    bit = 1 << card
    suit_led = suit_of(p.last)
    # The turn passes after every card but a reply that wins the trick.
    passes = 1 - ((beaters(p.last, variant) >> card) & following)
    mover = p.mover ^ passes
    follows_suit = following_cards(suit_cards(suit_led), p.hands, variant) >> card
    failed_to_follow = following & ~follows_suit
    uncovered = p.uncovered | ((1 << beneath) & ALL_CARDS)
    turned = uncovered * following
    won_by_seat1 = following & mover
    return Position(
        p.dealer,
        p.hands,
        p.tops,
        mover,
        p.owned ^ (ALL_CARDS * passes),
        (p.playable ^ bit) | turned,
        p.played | bit,
        p.count + 1,
        card,
        uncovered ^ turned,
        p.voids | (failed_to_follow << (SUITS * p.mover + suit_led)),
        p.tricks0 + (following ^ won_by_seat1),
        p.tricks1 + won_by_seat1,
    )


def turn_up(p: Position, card: Ints, place: Ints) -> Position:
    """The position after the face-down `card` turns up where the face-down card `place` lay.

    The two change places, which nobody can tell, since nobody knows a face-down card.
    """
    owners_differ = ((p.owned >> card) ^ (p.owned >> place)) & 1
    swapped = owners_differ * ((1 << card) | (1 << place))
    return Position(
        p.dealer, p.hands, p.tops, p.mover, p.owned ^ swapped, p.playable | (1 << card), p.played,
        p.count, p.last, p.uncovered, p.voids, p.tricks0, p.tricks1,
    )  # fmt: skip


def turned_cards(before: Position, after: Position) -> Ints:
    """The set of cards that were turned face up by the play that led from `before` to `after`."""
    return after.playable & ~before.playable


def face_down_cards(p: Position, deck: int) -> Ints:
    """The cards of the set `deck` that still lie face down."""
    return deck & ~(p.playable | p.played)


def void_cards(voids: Ints, seat: Ints) -> Ints:
    """The set of cards that the hand of `seat` is known to lack, from a position's `voids`."""
    cards = voids * 0
    for suit in range(SUITS):
        is_void = (voids >> (SUITS * seat + suit)) & 1
        cards = cards | (suit_cards(suit) * is_void)
    return cards


def round_over(tricks0: Ints, tricks1: Ints, length: int) -> Ints:
    """Whether a round of at most `length` tricks has ended."""
    enough = majority(length)
    return (tricks0 == enough) | (tricks1 == enough) | (tricks0 + tricks1 == length)


def match_over(score0: Ints, score1: Ints, target: int) -> Ints:
    """Whether these scores, taken at a round's end, decide a match."""
    return ((score0 >= target) | (score1 >= target)) & (score0 != score1)
