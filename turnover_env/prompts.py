"""The rules and an observation as plain text, for people and for language models."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from turnover_env import rules
from turnover_env.cards import SUIT_NAMES, card_name, members
from turnover_env.options import GameOptions
from turnover_env.size import FULL, Size
from turnover_env.view import Play, View, decode_observation, require_shown, size_of

_FOLLOW = {
    "playable": "The other player must follow suit, with a card of the same suit, if there is one.",
    "hand": "If the other player's hand has a card of that suit, one of those hand cards must be "
    "played. Otherwise any card may be played, even if the row has that suit.",
}
_TRUMP = {
    "spades": "But spades are trump, and beat all other suits.",
    "none": "There is no trump, so a card of another suit never wins.",
}
_OBJECTIVE = {
    ("round", "tricks"): "You are scored by your tricks minus the opponent's when the round ends. "
    "Every trick counts, even once it is clear who will win the round.",
    ("round", "win"): "You are scored 1 for winning the round, -1 for losing it, and 0 for a draw. "
    "The number of tricks does not matter otherwise.",
    ("round", "stake"): "You are scored by money. The loser of the round pays the winner a fixed "
    "stake, whatever the number of tricks. A draw pays nothing.",
    ("match", "tricks"): "You are scored by your tricks minus the opponent's, over all rounds. "
    "Every trick counts, even once it is clear who will win.",
    ("match", "win"): "You are scored only by whether you win the match.",
    ("match", "stake"): "You are scored by money. The loser of each round pays the winner a fixed "
    "stake, whatever the number of tricks. A draw pays nothing, and neither does the match.",
}


def describe_rules(**options: Any) -> str:
    """The rules and the objective, for the game that these fields of `GameOptions` give."""
    game = GameOptions(**options)
    size = game.size
    deck = "" if size.tricks == FULL.tricks else f" The deck has only {_cards(size.cards)}."
    return (
        f"Turnover Bridge is a trick-taking card game for two players.{deck} {_layout(size)}\n"
        "A trick is one card from each player. The first, the lead, may be any of those cards. "
        f"{_FOLLOW[size.follow]} The higher card of the suit led wins, and aces are high. "
        f"{_TRUMP[size.trump]} The winner leads next. An uncovered card is turned face up after "
        "the trick.\n"
        f"{_ending(game)}\n{_OBJECTIVE[game.episode, game.reward]}\n"
        "A card is written as its rank and its suit: 2C, TD, QH, AS. T is the ten. C, D, H and S "
        "are clubs, diamonds, hearts and spades."
    )


def describe(observation: ArrayLike, **options: Any) -> str:
    """What a player knows, as plain text. It ends with the legal cards, if the player is to move.

    Args:
        observation: float32 (D,): one player's observation of one game.
        **options: Optional, as for `describe_rules`. They must agree with the observation.

    Raises:
        ValueError: It has another shape, or an option is invalid or contradicts it.
    """
    view, size = decode_observation(observation), size_of(observation)
    require_shown(size, options)
    GameOptions(**options | asdict(size))  # refuses an invalid option
    seen = {*view.hand, *view.row, *view.opponent_row, *(play.card for play in view.plays)}
    tricks = [
        f"{_play(a)} {_play(b)}" for a, b in zip(view.plays[::2], view.plays[1::2], strict=False)
    ]
    voids = "".join(f", no {SUIT_NAMES[suit]}" for suit in view.opponent_voids)
    points = f"you {view.points_needed}, opponent {view.opponent_points_needed}"
    lines = {
        "Points needed for the match": view.match and points,
        "Dealer": view.match and ("you" if view.dealer else "opponent"),
        "Earlier tricks": "; ".join(tricks),
        "Tricks taken": f"you {view.tricks}, opponent {view.opponent_tricks}",
        "Your hand": _cards(view.hand),
        "Your row (* lies on a face-down card)": _cards(view.row, view.covering),
        "Opponent's row": _cards(view.opponent_row, view.covering),
        "Cards in opponent's hand": f"{view.opponent_hand_size}{voids}",
        "Unseen (face down or in that hand)": _cards(set(size.cards) - seen),
        "Led": view.led is not None and _play(view.plays[-1]) + "*" * view.led_uncovered,
        "You are to lead" if view.led is None else "You are to follow": view.to_move
        and f"your legal cards are {_cards(_legal(view, size.variant))}",
    }
    return "\n".join(f"{key}: {text}" for key, text in lines.items() if text)


def _layout(size: Size) -> str:
    """The cards that each player has."""
    hand = f"a secret hand of {size.hand_cards} cards"
    if size.hand_cards == 1:
        hand = "a secret hand of 1 card"
    row = f"a row of {size.piles} face-up cards that lie on face-down cards, which nobody knows"
    if size.piles == 1:
        row = "a row of 1 face-up card that lies on a face-down card, which nobody knows"
    if not size.piles:
        return f"Each has {hand}, and no row. You may play a card of your hand."
    if not size.hand_cards:
        return f"Each has no hand, and {row}. You may play a face-up card of your row."
    return (
        f"Each has {hand}, and {row}. You may play a card of your hand or a face-up card of your "
        "row."
    )


def _ending(game: GameOptions) -> str:
    """How a round ends, and how a match does."""
    tricks = game.size.tricks
    sentences = [
        f"The first to take {rules.majority(tricks)} tricks wins the round, which ends there."
    ]
    if tricks % 2 == 0:
        sentences.append(f"At {tricks // 2}-{tricks // 2} the round is a draw.")
    if game.is_match:
        sentences.append(
            f"Each trick scores a point. After a round in which a score has reached {game.target}, "
            "the higher score wins the match. With equal scores, another round is played."
        )
    return " ".join(sentences)


def _legal(view: View, variant: int) -> list[int]:
    suit_led = 0 if view.led is None else rules.suit_cards(rules.suit_of(view.led))
    hand, row = (sum(1 << card for card in cards) for cards in (view.hand, view.row))
    return members(rules.replies(hand | row, hand, suit_led, variant))


def _play(play: Play) -> str:
    return f"{'you' if play.own else 'opp'} {card_name(play.card)}{' (hand)' * play.from_hand}"


def _cards(cards: Iterable[int], starred: Iterable[int] = ()) -> str:
    return (
        " ".join(card_name(c) + "*" * (c in starred) for c in sorted(cards, reverse=True)) or "none"
    )
