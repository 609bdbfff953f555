"""The table as text."""

from collections.abc import Iterable

from turnover_env.cards import card_name
from turnover_env.game import Game
from turnover_env.view import decode_observation


def render_text(game: Game, seat: int, *, reveal: bool) -> str:
    """The table from `seat`, which sits at the bottom. `AS/??` is a card on a face-down card.

    The cards come from that seat's observation, so only `reveal` can show a hidden one.
    """
    view = decode_observation(game.observe(seat))

    def beneath(card: int) -> str:
        return card_name(game.beneath[card]) if reveal else "??"

    def listed(cards: Iterable[int]) -> str:
        names = [card_name(c) + (f"/{beneath(c)}" if c in view.covering else "") for c in cards]
        return " ".join(names) or "-"

    def heading(who: int, tricks: int, dealer: bool, to_move: bool) -> str:
        notes = ", dealer" * dealer + ", to move" * to_move
        return f"player_{who}: tricks {tricks}, score {game.score[who]}{notes}"

    secret = " ".join(["??"] * view.opponent_hand_size) or "-"
    if reveal:
        secret = listed(decode_observation(game.observe(1 - seat)).hand)
    trick = "no card led" if game.legal else "the episode is over"
    if view.led is not None and game.legal:
        uncovering = f", uncovering {beneath(view.led)}" if view.led_uncovered else ""
        trick = f"{card_name(view.led)} led{uncovering}"
    other_to_move = bool(game.legal) and not view.to_move
    return "\n".join(
        [
            heading(1 - seat, view.opponent_tricks, not view.dealer, other_to_move),
            f"  hand  {secret}",
            f"  row   {listed(view.opponent_row)}",
            f"trick   {trick}",
            f"  row   {listed(view.row)}",
            f"  hand  {listed(view.hand)}",
            heading(seat, view.tricks, view.dealer, view.to_move),
        ]
    )
