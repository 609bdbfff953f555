"""The rules and an observation as plain text, for people and for language models."""

from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from turnover_env import rules
from turnover_env.cards import SUIT_NAMES, as_set, card_name, members
from turnover_env.options import STANDARD_SETUP, GameOptions, Setup
from turnover_env.view import Play, View, decode_observation, require_shown, setup_of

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
    setup = game.setup
    deck = (
        ""
        if setup.tricks == STANDARD_SETUP.tricks
        else f" The deck has only {_cards(setup.cards)}."
    )
    return (
        f"Turnover Bridge is a trick-taking card game for two players.{deck} {_layout(setup)}\n"
        "A trick is one card from each player. The first, the lead, may be any of those cards. "
        f"{_FOLLOW[setup.follow]} The higher card of the suit led wins, and aces are high. "
        f"{_TRUMP[setup.trump]} The winner leads next. An uncovered card is turned face up after "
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
    view = decode_observation(observation)
    setup = setup_of(observation)
    require_shown(setup, options)
    GameOptions(**(options | asdict(setup)))  # refuses an invalid option
    return "\n".join(
        [*_progress_lines(view), *_card_lines(view, setup), *_trick_lines(view, setup)]
    )


def _progress_lines(view: View) -> list[str]:
    """The state of the match, and the tricks so far."""
    lines = []
    if view.match:
        points = f"you {view.points_needed}, opponent {view.opponent_points_needed}"
        lines.append(f"Points needed for the match: {points}")
        lines.append(f"Dealer: {'you' if view.dealer else 'opponent'}")
    finished = zip(view.plays[::2], view.plays[1::2], strict=False)
    tricks = [f"{_play(lead)} {_play(reply)}" for lead, reply in finished]
    if tricks:
        lines.append(f"Earlier tricks: {'; '.join(tricks)}")
    lines.append(f"Tricks taken: you {view.tricks}, opponent {view.opponent_tricks}")
    return lines


def _card_lines(view: View, setup: Setup) -> list[str]:
    """Where the cards that are still to be played lie."""
    seen = {*view.hand, *view.row, *view.opponent_row, *(play.card for play in view.plays)}
    voids = "".join(f", no {SUIT_NAMES[suit]}" for suit in view.opponent_voids)
    return [
        f"Your hand: {_cards(view.hand)}",
        f"Your row (* lies on a face-down card): {_cards(view.row, view.covering)}",
        f"Opponent's row: {_cards(view.opponent_row, view.covering)}",
        f"Cards in opponent's hand: {view.opponent_hand_size}{voids}",
        f"Unseen (face down or in that hand): {_cards(set(setup.cards) - seen)}",
    ]


def _trick_lines(view: View, setup: Setup) -> list[str]:
    """The card led, if there is one, and the legal cards, if the player is to move."""
    lines = []
    if view.led is not None:
        star = "*" if view.led_uncovered else ""
        lines.append(f"Led: {_play(view.plays[-1])}{star}")
    if view.to_move:
        task = "lead" if view.led is None else "follow"
        legal = _cards(_legal_cards(view, setup.variant))
        lines.append(f"You are to {task}: your legal cards are {legal}")
    return lines


def _layout(setup: Setup) -> str:
    """The cards that each player has."""
    hand = f"a secret hand of {setup.hand_cards} cards"
    if setup.hand_cards == 1:
        hand = "a secret hand of 1 card"
    row = f"a row of {setup.piles} face-up cards that lie on face-down cards, which nobody knows"
    if setup.piles == 1:
        row = "a row of 1 face-up card that lies on a face-down card, which nobody knows"
    if not setup.piles:
        return f"Each has {hand}, and no row. You may play a card of your hand."
    if not setup.hand_cards:
        return f"Each has no hand, and {row}. You may play a face-up card of your row."
    return (
        f"Each has {hand}, and {row}. You may play a card of your hand or a face-up card of your "
        "row."
    )


def _ending(game: GameOptions) -> str:
    """How a round ends, and how a match does."""
    tricks = game.setup.tricks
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


def _legal_cards(view: View, variant: int) -> list[int]:
    suit_led = 0 if view.led is None else rules.suit_cards(rules.suit_of(view.led))
    hand = as_set(view.hand)
    playable = hand | as_set(view.row)
    return members(rules.replies(playable, hand, suit_led, variant))


def _play(play: Play) -> str:
    """A played card with its player, as in `you AS (hand)`."""
    player = "you" if play.own else "opp"
    source = " (hand)" if play.from_hand else ""
    return f"{player} {card_name(play.card)}{source}"


def _cards(cards: Iterable[int], starred: Collection[int] = ()) -> str:
    """The names of `cards` in descending order, with a `*` after those in `starred`."""
    names = [
        f"{card_name(card)}*" if card in starred else card_name(card)
        for card in sorted(cards, reverse=True)
    ]
    return " ".join(names) or "none"
