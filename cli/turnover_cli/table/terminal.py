"""The table in a terminal."""

import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turnover_agents.core.text import printable
from turnover_cli.table.coach import Coach
from turnover_cli.table.frames import BACK, Frame, frame, frames_since
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import own_plays
from turnover_env import Record, describe_rules, parse_card
from turnover_env.cards import card_label
from turnover_env.errors import InputError

_HELP = (
    "Type a card (AS, 10h, TH), or hint, rules or quit. Between rounds, review judges your plays."
)
_SUIT_LETTERS = str.maketrans("♣♦♥♠", "CDHS")
_CARD_WIDTH = 4  # characters, so that the cards of a row line up with those beneath them


class Terminal:
    """Draws a game as text, and reads the human's moves from standard input."""

    def __init__(self, game: HumanGame, coach: Coach) -> None:
        self._game = game
        self._coach = coach
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._has_symbols = self._console.encoding.startswith("utf")

    def run(self) -> None:
        """Play until the game is over, the player quits, or the input ends."""
        game = self._game
        self._say(_HELP)
        try:
            while True:
                current = frame(game.record, game.index, None, game.seat)
                self._draw(current)
                if current["round_over"]:
                    self._say(current["result"].replace("\N{EN DASH}", "-"))
                if current["game_over"]:
                    return
                plays_on = self._take_turn(round_over=current["round_over"])
                if not plays_on:
                    return
        except EOFError:
            self._say("")

    def _take_turn(self, *, round_over: bool) -> bool:
        """Read lines until one changes the game. Returns False if the player quits."""
        before = self._game.record
        prompt = "Press Enter for the next round: " if round_over else "Your card: "
        while self._game.record is before:
            word = input(prompt).strip().lower()
            if word in ("quit", "q", "exit"):
                return False
            try:
                self._obey(word, round_over=round_over)
            except InputError as error:
                self._say(str(error))
        self._print_new_plays(before)
        return True

    def _obey(self, word: str, *, round_over: bool) -> None:
        if word in ("rules", "help", "?"):
            self._print_rules()
        elif round_over and word == "review":
            self._print_review()
        elif round_over:
            self._game.next_round()
        elif word in ("hint", "h"):
            self._print_hint()
        elif word:
            self._game.play(parse_card(word))

    def _say(self, *parts: str | Text) -> None:
        """Print a line. If the terminal has no suit symbols, they are written as letters."""
        safe_parts = [printable(part) if isinstance(part, str) else part for part in parts]
        text = Text.assemble(*safe_parts)
        if not self._has_symbols:
            with_letters = text.plain.translate(_SUIT_LETTERS)
            text.plain = with_letters.encode("ascii", "replace").decode()
        self._console.print(text)

    def _draw(self, current: Frame) -> None:
        """Draw the opponent's side, any card that was led, and the human's side."""
        seat, legal = current["seat"], current["legal"]
        mine, theirs = current["sides"][seat], current["sides"][1 - seat]
        stake = self._game.record.stake
        pot = f", pot {2 * stake:g}" if stake else ""
        self._say(f"\nRound {current['round'] + 1}{pot}")
        self._say(self._player_line(current, 1 - seat))
        self._say("  hand ", _cards(theirs["hand"]))
        self._draw_piles(theirs["piles"])
        is_mid_trick = current["count"] % 2 == 1
        led = _cards([current["trick"][0]["card"]]) if is_mid_trick else "   -"
        self._say("\n  led  ", led, "\n")
        self._draw_piles(mine["piles"], legal)
        self._say("  hand ", _cards(mine["hand"], legal))
        self._say(self._player_line(current, seat))
        if legal:
            self._say("You may play", _cards(legal, width=0))

    def _draw_piles(self, piles: list[dict[str, str | None]], legal: Sequence[str] = ()) -> None:
        self._say("  row  ", _cards([pile["up"] for pile in piles], legal))
        self._say("  under", _cards([pile["down"] for pile in piles]))

    def _player_line(self, current: Frame, seat: int) -> str:
        record = self._game.record
        side = current["sides"][seat]
        facts = [f"tricks {side['tricks']}"]
        if record.terms.is_match:
            facts.append(f"score {side['score']} of {record.target}")
        if record.stake:
            facts.append(f"winnings {side['winnings']:+g}")
        if current["dealer"] == seat:
            facts.append("dealer")
        return f"{record.players[seat]}: {', '.join(facts)}"

    def _print_new_plays(self, before: Record) -> None:
        """Tell the agent's cards since `before`, and who took each trick."""
        record, seat = self._game.record, self._game.seat
        agent = record.players[1 - seat]
        for shown in frames_since(before, record, seat):
            trick = shown["trick"]
            if trick and trick[-1]["seat"] != seat:
                self._say(f"{agent} plays", _cards([trick[-1]["card"]], width=0))
            if len(trick) == 2:
                winner_takes = "You take" if shown["mover"] == seat else f"{agent} takes"
                parts: list[str | Text] = [f"{winner_takes} the trick."]
                if shown["turned"]:
                    parts += [" Turned up:", _cards(shown["turned"], width=0)]
                self._say(*parts)

    def _print_rules(self) -> None:
        paragraphs = describe_rules(**self._game.record.env_options()).splitlines()
        for paragraph in [*paragraphs, _HELP]:
            self._say(textwrap.fill(paragraph, 100))

    def _print_hint(self) -> None:
        record, opponent = self._game.record, self._game.opponent
        self._say("Working out a hint...")
        name = opponent.shown_name(record.setup)
        hint = self._coach.hint(record, name, opponent.likeliest(record))
        for option in hint["options"]:
            self._say(option["text"])
        for note in hint["notes"]:
            self._say(note)

    def _print_review(self) -> None:
        record, seat = self._game.record, self._game.seat
        if not own_plays(record, seat):
            raise InputError("You played no card in this round.")
        self._say("Judging your plays...")
        summary = self._coach.summary(record, seat, wait=True)
        self._say(summary["text"])
        for play in summary["plays"]:
            self._say(play["text"])


def _cards(
    names: Sequence[str | None], legal: Sequence[str] = (), width: int = _CARD_WIDTH
) -> Text:
    """A line of cards, each right-aligned in `width` characters. The `legal` ones stand out."""
    line = Text()
    for name in names:
        label, style = _label_and_color(name)
        if name in legal:
            style += " bold underline"
        line.append(" " * max(width - len(label), 1))
        line.append(label, style)
    return line


def _label_and_color(name: str | None) -> tuple[str, str]:
    if name is None:
        return "", ""
    if name == BACK:
        return "##", "blue"
    is_red = name.endswith(("D", "H"))
    return card_label(parse_card(name)), "red" if is_red else ""
