"""The table as text."""

from collections.abc import Iterable

from turnover_env.cards import card_name
from turnover_env.engine.game import Game
from turnover_env.view import decode_observation


def heading(game: Game, seat: int) -> str:
    """A line of public information on `seat`: tricks, score, and whether it deals or moves."""
    p = game.position
    notes = ", dealer" * (p.dealer == seat) + ", to move" * bool(game.legal and p.mover == seat)
    return f"player_{seat}: tricks {(p.tricks0, p.tricks1)[seat]}, score {game.score[seat]}{notes}"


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

    secret = " ".join(["??"] * view.opponent_hand_size) or "-"
    if reveal:
        secret = listed(decode_observation(game.observe(1 - seat)).hand)
    trick = "no card led" if game.legal else "the episode is over"
    if view.led is not None and game.legal:
        uncovering = f", uncovering {beneath(view.led)}" if view.led_uncovered else ""
        trick = f"{card_name(view.led)} led{uncovering}"
    size = game.options.size
    return "\n".join(
        [
            *[f"rules   follow {size.follow}, trump {size.trump}"] * bool(size.variant),
            heading(game, 1 - seat),
            f"  hand  {secret}",
            f"  row   {listed(view.opponent_row)}",
            f"trick   {trick}",
            f"  row   {listed(view.row)}",
            f"  hand  {listed(view.hand)}",
            heading(game, seat),
        ]
    )
