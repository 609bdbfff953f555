"""Names and sentences that the page and the terminal share."""

from collections.abc import Sequence

from turnover_cli.table.opponents import HUMAN, short_name
from turnover_env import Record
from turnover_env.options import STANDARD_SETUP, Setup
from turnover_env.records.record import Takeover

YOU = "You"
_MAX_NAME = 22  # characters


def names_at(record: Record, index: int, count: int) -> list[str]:
    """The `display_names` for the card that follows `count` cards of round `index`."""
    return display_names(record.players_at(index, count), record.setup)


def display_names(players: Sequence[str], setup: Setup = STANDARD_SETUP) -> list[str]:
    """Two short names that differ. A long name keeps the part that differs from the other."""
    names = [YOU if name.lower() == HUMAN else short_name(name, setup) for name in players]
    short = [_shortened(names[0], names[1]), _shortened(names[1], names[0])]
    if short[0] == short[1]:
        return [f"{name} (seat {seat})" for seat, name in enumerate(short)]
    return short


def _shortened(name: str, other: str) -> str:
    """`name` cut to about _MAX_NAME characters, with the place where it differs from `other`."""
    if len(name) <= _MAX_NAME:
        return name
    half = _MAX_NAME // 2
    shared = 0
    while shared < min(len(name), len(other)) and name[shared] == other[shared]:
        shared += 1
    if shared < half or name == other:
        return f"{name[:half]}…{name[-(half - 1) :]}"
    # The names start alike, so the part that is kept is centred on their first difference.
    kept = _MAX_NAME - 1
    start = min(shared - half + 1, len(name) - kept)
    end = start + kept
    ending = "…" if end < len(name) else ""
    return f"…{name[start:end]}{ending}"


def game_text(setup: Setup) -> str:
    """How a game differs from the standard one, as in `hands of 6, no trump`, or else ""."""
    parts = []
    has_other_deck = setup.tricks != STANDARD_SETUP.tricks
    if has_other_deck:
        parts.append(f"{len(setup.cards)} cards")
    if has_other_deck or setup.hand_cards != STANDARD_SETUP.hand_cards:
        parts.append(f"hands of {setup.hand_cards}" if setup.hand_cards else "no hands")
    if setup.follow != STANDARD_SETUP.follow:
        parts.append("only the hand follows suit")
    if setup.trump != STANDARD_SETUP.trump:
        parts.append("no trump")
    return ", ".join(parts)


def amount(value: float) -> str:
    """A sum of money, without rounding errors or needless zeros."""
    return f"{value:.12g}"


def winnings(record: Record, rounds: int) -> float:
    """What seat 0 has won in the first `rounds` rounds, which must be finished."""
    ends = [positions[-1] for positions in record.positions[:rounds]]
    won = sum(end.tricks0 > end.tricks1 for end in ends)
    lost = sum(end.tricks0 < end.tricks1 for end in ends)
    return (record.stake or 0) * (won - lost)


def result_text(record: Record, index: int, names: Sequence[str]) -> str:
    """How the finished round `index` ended, and what that means for the money and the match."""
    end = record.positions[index][-1]
    scores = record.scores[index + 1]
    sentences = [_outcome_text("round", (end.tricks0, end.tricks1), names)]
    if record.stake and end.tricks0 == end.tricks1:
        sentences.append("The stakes are returned.")
    elif record.stake:
        winner = names[0] if end.tricks0 > end.tricks1 else names[1]
        sentences.append(f"{_with_verb(winner, 'take')} the pot of {amount(2 * record.stake)}.")
    if not record.terms.is_match or max(scores) < record.target:
        return " ".join(sentences)
    if scores[0] == scores[1]:
        sentences.append(
            f"Both have {scores[0]} points. A match cannot end in a tie, so it goes on."
        )
    else:
        sentences.append(_outcome_text("match", scores, names))
        if record.stake:
            sentences.append(_total_money_text(winnings(record, index + 1), names))
    return " ".join(sentences)


def place_text(record: Record, index: int, count: int) -> str:
    """The point after `count` cards of round `index`, as in `round 2, trick 5`."""
    if record.is_finished(index) and count >= len(record.rounds[index].cards):
        return f"the end of round {index + 1}"
    return f"round {index + 1}, trick {count // 2 + 1}"


def takeover_text(record: Record, takeover: Takeover) -> str:
    """Who took which seat at `takeover`."""
    before, after = takeover.players, record.players_at(takeover.round, takeover.cards)
    old, new = display_names(before, record.setup), display_names(after, record.setup)
    changes = [
        f"{new[seat]} took over from {old[seat]}." for seat in (0, 1) if before[seat] != after[seat]
    ]
    return " ".join(changes) or "The side game starts here."


def _with_verb(name: str, verb: str) -> str:
    """Text such as `You win` or `greedy wins`."""
    return f"{name} {verb}" if name == YOU else f"{name} {verb}s"


def _outcome_text(what: str, points: Sequence[int], names: Sequence[str]) -> str:
    """The result from the human's side, or else from the winner's."""
    seat = names.index(YOU) if YOU in names else points.index(max(points))
    own, other = points[seat], points[1 - seat]
    if own == other:
        return f"The {what} is drawn, {own}\N{EN DASH}{other}."
    verb = "win" if own > other else "lose"
    return f"{_with_verb(names[seat], verb)} the {what}, {own}\N{EN DASH}{other}."


def _total_money_text(seat0_winnings: float, names: Sequence[str]) -> str:
    """The money won or lost in a match, from the human's side or else from the gainer's."""
    if not seat0_winnings:
        return "In all, no money changes hands."
    gainer = 0 if seat0_winnings > 0 else 1
    seat = names.index(YOU) if YOU in names else gainer
    verb = "gain" if seat == gainer else "pay"
    return f"{_with_verb(names[seat], verb)} {amount(abs(seat0_winnings))} in all."
