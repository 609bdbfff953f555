"""The table in a terminal."""

from rich.console import Console
from rich.text import Text

from turnover_cli.output.messages import printable
from turnover_cli.table.frames import BACK, Frame, frame, frames_since
from turnover_cli.table.human_game import HumanGame
from turnover_env import Record, parse_card
from turnover_env.cards import card_label
from turnover_env.errors import InputError

_HELP = """\
Spades are trump, and aces are high. Play a face-up card of your row, or a card of your hand, and
follow suit if you can. The higher spade wins the trick, or else the higher card of the suit led.
The winner leads next. A card that was uncovered is turned after the trick. More than half the
tricks win the round, and every trick scores a point.
Type a card (AS, 10h, TH), or hint, rules or quit."""


class Terminal:
    def __init__(self, sitting: HumanGame) -> None:
        self._sitting = sitting
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._has_symbols = self._console.encoding.startswith("utf")

    def run(self) -> None:
        """Play until the game ends, or the person or the input does."""
        sitting, say = self._sitting, self._say
        say(_HELP)
        try:
            while True:
                now = frame(sitting.record, sitting.index, self._count(), sitting.seat)
                self._draw(now)
                if now["round_over"]:
                    self._announce_result(now)
                if now["game_over"] or not self._take_turn(now):
                    return
        except EOFError:
            say("")

    def _count(self) -> int:
        return len(self._sitting.record.rounds[-1].cards)

    def _take_turn(self, now: Frame) -> bool:
        """Read lines until one changes the game. False to stop."""
        sitting, before = self._sitting, self._sitting.record
        prompt = "Press Enter for the next round: " if now["round_over"] else "Your card: "
        while sitting.record is before:
            word = input(prompt).strip().lower()
            try:
                if word in ("quit", "q", "exit"):
                    return False
                if word in ("rules", "help", "?"):
                    self._say(_HELP)
                elif now["round_over"]:
                    sitting.next_round()
                elif word in ("hint", "h"):
                    self._hint()
                elif word:
                    sitting.play(parse_card(word))
            except InputError as error:
                self._say(str(error))
        self._narrate(before)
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

    def _draw(self, now: Frame) -> None:
        say, seat, record = self._say, now["seat"], self._sitting.record
        mine, theirs = now["sides"][seat], now["sides"][1 - seat]

        def row(side: Frame, legal: list[str] | None = None) -> None:
            say("  row  ", self._cards([pile["up"] for pile in side["piles"]], legal))
            say("  under", self._cards([pile["down"] for pile in side["piles"]]))

        pot = f", pot {2 * record.stake:g}" if record.stake else ""
        say(f"\nRound {now['round'] + 1}{pot}\n{self._plate(now, 1 - seat)}")
        say("  hand ", self._cards(theirs["hand"]))
        row(theirs)
        led = [play["card"] for play in now["trick"]] if now["count"] % 2 else []
        say("\n  led  ", self._cards(led) if led else "   -", "\n")
        row(mine, now["legal"])
        say("  hand ", self._cards(mine["hand"], now["legal"]))
        say(self._plate(now, seat))
        if now["legal"]:
            say("You may play", self._cards(now["legal"], pad=0))

    def _plate(self, now: Frame, seat: int) -> str:
        record, side = self._sitting.record, now["sides"][seat]
        facts = [f"tricks {side['tricks']}"]
        facts += [f"score {side['score']} of {record.target}"] * record.terms.is_match
        facts += [f"winnings {side['winnings']:+g}"] * bool(record.stake)
        facts += ["dealer"] * (now["dealer"] == seat)
        return f"{record.players[seat]}: {', '.join(facts)}"

    def _narrate(self, before: Record) -> None:
        record, seat = self._sitting.record, self._sitting.seat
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
        hint, rival = self._sitting.hint(), self._sitting.rival
        chances = (
            f"{card_label(card)} {chance:.0%}" for card, chance in hint.probabilities.items()
        )
        self._say(f"{rival.name} would play: {', '.join(chances)}")
        self._say(f"{rival.judge_name} expects you to end the round at {hint.margin:+.1f} tricks.")

    def _announce_result(self, now: Frame) -> None:
        record, seat = self._sitting.record, now["seat"]
        ends = [("round", "tricks")] + [("match", "score")] * (
            now["game_over"] and record.terms.is_match
        )
        for what, key in ends:
            own, other = now["sides"][seat][key], now["sides"][1 - seat][key]
            verb = "win" if own > other else "lose" if own < other else "draw"
            self._say(f"You {verb} the {what}, {own}-{other}.")
