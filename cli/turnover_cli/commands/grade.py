"""`turnover grade`: the tricks that an agent loses on the positions of a fixed exam."""

from typing import Annotated

import turnover_agents
from turnover_cli import flags
from turnover_cli.output import writer
from turnover_cli.output.tables import print_replies, print_table, with_interval

_POSITIONS_HELP = "Use only the first N positions of the exam. Default: all."
_EXAM_HELP = "The exam, such as exam-1. Default: the latest."


def command(
    agent: flags.Agent,
    positions: Annotated[int | None, flags.count(_POSITIONS_HELP)] = None,
    exam: Annotated[str | None, flags.option("NAME", _EXAM_HELP)] = None,
    seed: flags.AgentSeed = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Score an agent on a fixed exam, in which it chooses one card in each position."""
    with writer.progress("grading", positions, "positions") as advance:
        grade = turnover_agents.grade(
            agent, positions=positions, exam=exam, seed=seed, progress=advance, jobs=jobs
        )
    if as_json:
        writer.print_json({"seed": seed, **grade.to_dict()})
        return
    name = agent
    if grade.agent_network and grade.agent_network not in agent:
        name += f" ({grade.agent_network})"
    rows = [
        [kind.replace("_", " "), f"{count:,}", with_interval(loss, interval, ".3f")]
        for kind, (count, loss, interval) in grade.kinds.items()
    ]
    writer.say(f"{name} on {grade.exam}: tricks lost per decision, with 95% intervals")
    print_table(["decisions", "positions", "tricks lost"], rows)
    if grade.forfeits:
        writer.say(f"Forfeits: {grade.forfeits:,}. Each counts as the worst legal card.")
    print_replies([(agent, grade.replies)])
