"""The table in a terminal."""

import textwrap

from rich.console import Console
from rich.text import Text

from turnover_cli.output.messages import printable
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


class Terminal:
    def __init__(self, game: HumanGame, coach: Coach) -> None:
        self._game, self._coach = game, coach
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._has_symbols = self._console.encoding.startswith("utf")

    def run(self) -> None:
        """Play until the game is over, the player quits, or the input ends."""
        game, say = self._game, self._say
        say(_HELP)
        try:
            while True:
                current = frame(game.record, game.index, None, game.seat)
                self._draw(current)
                if current["round_over"]:
                    say(current["result"].replace("\N{EN DASH}", "-"))
                if current["game_over"] or not self._take_turn(current):
                    return
        except EOFError:
            say("")

    def _take_turn(self, current: Frame) -> bool:
        """Read lines until one changes the game. Returns False if the player quits."""
        game, before = self._game, self._game.record
        prompt = "Press Enter for the next round: " if current["round_over"] else "Your card: "
        while game.record is before:
            word = input(prompt).strip().lower()
            try:
                if word in ("quit", "q", "exit"):
                    return False
                if word in ("rules", "help", "?"):
                    for line in *describe_rules(**game.record.env_options()).splitlines(), _HELP:
                        self._say(textwrap.fill(line, 100))
                elif current["round_over"] and word == "review":
                    self._review()
                elif current["round_over"]:
                    game.next_round()
                elif word in ("hint", "h"):
                    self._hint()
                elif word:
                    game.play(parse_card(word))
            except InputError as error:
                self._say(str(error))
        self._print_new_plays(before)
        return True

    def _say(self, *parts: str | Text) -> None:
        text = Text.assemble(
            *(printable(part) if isinstance(part, str) else part for part in parts)
        )
        if not self._has_symbols:
            letters = text.plain.translate(str.maketrans("♣♦♥♠", "CDHS"))
            text.plain = letters.encode("ascii", "replace").decode()
        self._console.print(text)

    def _cards(self, names: list[str | None], legal: list[str] | None = None, pad: int = 4) -> Text:
        line = Text()
        for name in names:
            label = "" if name is None else "##" if name == BACK else card_label(parse_card(name))
            style = "red" if name and name[1] in "DH" else "blue" if name == BACK else ""
            line.append(" " * max(pad - len(label), 1))
            line.append(label, f"{style} bold underline" if name in (legal or ()) else style)
        return line

    def _draw(self, current: Frame) -> None:
        say, seat, record = self._say, current["seat"], self._game.record
        mine, theirs = current["sides"][seat], current["sides"][1 - seat]

        def row(side: Frame, legal: list[str] | None = None) -> None:
            say("  row  ", self._cards([pile["up"] for pile in side["piles"]], legal))
            say("  under", self._cards([pile["down"] for pile in side["piles"]]))

        pot = f", pot {2 * record.stake:g}" if record.stake else ""
        say(f"\nRound {current['round'] + 1}{pot}\n{self._player_line(current, 1 - seat)}")
        say("  hand ", self._cards(theirs["hand"]))
        row(theirs)
        led = [play["card"] for play in current["trick"]] if current["count"] % 2 else []
        say("\n  led  ", self._cards(led) if led else "   -", "\n")
        row(mine, current["legal"])
        say("  hand ", self._cards(mine["hand"], current["legal"]))
        say(self._player_line(current, seat))
        if current["legal"]:
            say("You may play", self._cards(current["legal"], pad=0))

    def _player_line(self, current: Frame, seat: int) -> str:
        record, side = self._game.record, current["sides"][seat]
        facts = [f"tricks {side['tricks']}"]
        facts += [f"score {side['score']} of {record.target}"] * record.terms.is_match
        facts += [f"winnings {side['winnings']:+g}"] * bool(record.stake)
        facts += ["dealer"] * (current["dealer"] == seat)
        return f"{record.players[seat]}: {', '.join(facts)}"

    def _print_new_plays(self, before: Record) -> None:
        record, seat = self._game.record, self._game.seat
        for each in frames_since(before, record, seat):
            if each["trick"] and (play := each["trick"][-1])["seat"] != seat:
                self._say(f"{record.players[1 - seat]} plays", self._cards([play["card"]], pad=0))
            if len(each["trick"]) == 2:
                winner = (
                    "You take" if each["mover"] == seat else f"{record.players[1 - seat]} takes"
                )
                turned = (" Turned up:", self._cards(each["turned"], pad=0)) * bool(each["turned"])
                self._say(f"{winner} the trick.", *turned)

    def _hint(self) -> None:
        game = self._game
        self._say("Working out a hint...")
        hint = self._coach.hint(
            game.record,
            game.opponent.shown_name(game.record.size),
            game.opponent.likeliest(game.record),
        )
        for line in (*(option["text"] for option in hint["options"]), *hint["notes"]):
            self._say(line)

    def _review(self) -> None:
        if not own_plays(self._game.record, self._game.seat):
            raise InputError("You played no card in this round.")
        self._say("Judging your plays...")
        summary = self._coach.summary(self._game.record, self._game.seat, wait=True)
        for line in (summary["text"], *(play["text"] for play in summary["plays"])):
            self._say(line)
