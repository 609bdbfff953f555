"""The table as text."""

from collections.abc import Iterable

from turnover_env import rules
from turnover_env.cards import card_name
from turnover_env.engine.game import Game
from turnover_env.options import CHOICES
from turnover_env.view import decode_observation


def heading(game: Game, seat: int) -> str:
    """A line of public information on `seat`: tricks, score, and whether it deals or moves."""
    p = game.position
    tricks = p.tricks1 if seat else p.tricks0
    facts = [f"tricks {tricks}", f"score {game.score[seat]}"]
    if seat == p.dealer:
        facts.append("dealer")
    if game.legal and seat == p.mover:
        facts.append("to move")
    return f"player_{seat}: {', '.join(facts)}"


def render_text(game: Game, seat: int, *, reveal: bool) -> str:
    """The table from `seat`, which sits at the bottom. `AS/??` is a card on a face-down card.

    The cards come from that seat's observation, so only `reveal` can show a hidden one.
    """
    view = decode_observation(game.observe(seat))

    def beneath(card: int) -> str:
        return card_name(game.beneath[card]) if reveal else "??"

    def name(card: int) -> str:
        return f"{card_name(card)}/{beneath(card)}" if card in view.covering else card_name(card)

    def listed(cards: Iterable[int]) -> str:
        return " ".join(map(name, cards)) or "-"

    if reveal:
        opponent_hand = listed(decode_observation(game.observe(1 - seat)).hand)
    else:
        opponent_hand = " ".join(["??"] * view.opponent_hand_size) or "-"

    if not game.legal:
        trick = "the episode is over"
    elif view.led is None:
        trick = "no card led"
    elif view.led_uncovered:
        trick = f"{card_name(view.led)} led, uncovering {beneath(view.led)}"
    else:
        trick = f"{card_name(view.led)} led"

    lines = [
        heading(game, 1 - seat),
        f"  hand  {opponent_hand}",
        f"  row   {listed(view.opponent_row)}",
        f"trick   {trick}",
        f"  row   {listed(view.row)}",
        f"  hand  {listed(view.hand)}",
        heading(game, seat),
    ]
    setup = game.options.setup
    if setup.variant != rules.STANDARD:
        chosen = ", ".join(f"{name} {getattr(setup, name)}" for name in CHOICES)
        lines.insert(0, f"rules   {chosen}")
    return "\n".join(lines)
