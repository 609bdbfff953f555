"""What became of language models' replies, as a table for a terminal."""

from collections.abc import Iterable

from turnover_agents import ReplyTotals
from turnover_agents.text.replies import CAUSES, TOKENS
from turnover_cli.output.tables import print_table


def print_replies(players: Iterable[tuple[str, ReplyTotals | None]]) -> None:
    """A row for each of the named `players` that is a language model."""
    models = [(name, totals) for name, totals in players if totals]
    if not models:
        return
    print(
        f"\nReplies to version {models[0][1].prompt_version} of the prompt. "
        "In brackets: those that forfeited, since they answered a retry"
    )
    print_table(
        ["model", "calls", *(name.replace("_", " ") for name in (*CAUSES, *TOKENS))],
        ([name, *_cells(totals)] for name, totals in models),
    )
    if any(totals.rejected["cut_off"] for _, totals in models):
        print(
            "A reply that is cut off plays no card. Raise the limit with ,max_tokens=N or, where "
            "the server wants that, ,max_completion_tokens=N. The server's context must hold it."
        )


def _cells(totals: ReplyTotals) -> list[str]:
    rejected = [f"{totals.rejected[cause]:,} ({totals.forfeits[cause]:,})" for cause in CAUSES]
    tokens = ["unknown" if count is None else f"{count:,}" for count in totals.tokens.values()]
    return [f"{totals.calls:,}", *rejected, *tokens]
