"""The exam as a task for Inspect, with the prompt, the reader and the score of `grade`."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver

from turnover_agents.text.prompt import PROMPT_VERSION, first_prompt, retry_prompt
from turnover_agents.text.replies import CAUSES, Reading, Reply, read_reply
from turnover_env import card_name, parse_card


def exam_task(positions: int | None = None, exam: str | None = None) -> Task:
    """The tricks that a model loses per decision, in the first `positions` of a shipped exam."""
    # Inspect imports this module for every command, so the exam's code is imported only here.
    import numpy as np

    from turnover_agents.analysis.exam import last_observations, load_exam

    paper, samples = load_exam(exam, positions), []
    for seen, row in zip(last_observations(paper.records), paper.losses, strict=True):
        legal = np.flatnonzero(np.isfinite(row)).tolist()
        losses = {card_name(card): float(row[card]) for card in legal}
        best = [name for name, loss in losses.items() if loss == 0]
        prompt = first_prompt(seen, paper.game)
        samples.append(Sample(prompt, target=best, metadata={"losses": losses}))
    return Task(
        dataset=samples,
        solver=choose_card(),
        scorer=tricks_lost(),
        version=PROMPT_VERSION,
        metadata={"exam": paper.name, "judge": paper.judge, "prompt_version": PROMPT_VERSION},
    )


# Inspect puts the package's name before a task's, but not in an editable install of this project.
# So one of these two is `turnover_agents/exam`.
task(name="exam")(exam_task)
task(name="turnover_agents/exam")(exam_task)


@solver
def choose_card() -> Solver:
    """Asks as a `TextAgent` does: not where all cards have the same value, and with one retry."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if not any(state.metadata["losses"].values()):
            return state
        state = await generate(state)
        if problem := _read(state).problem:
            system = [each for each in state.messages if isinstance(each, ChatMessageSystem)]
            retry = ChatMessageUser(content=retry_prompt(state.input_text, problem))
            state.messages = [*system, retry]
            state = await generate(state)
            _read(state)  # so that a fault of the server is an error of the sample
        return state

    return solve


@scorer(metrics={"tricks_lost": [mean(), stderr()], **{name: [mean()] for name in CAUSES}})
def tricks_lost() -> Scorer:
    """A forfeit counts as the worst card. The other scores are 1 for a forfeit by that cause."""

    async def score(state: TaskState, target: Target) -> Score:
        losses = state.metadata["losses"]
        value = {"tricks_lost": max(losses.values()), **dict.fromkeys(CAUSES, 0)}
        if not any(losses.values()):
            return Score(value=value, explanation="All cards have the same value.")
        card, cause, problem = _read(state)
        if card is None:
            value[str(cause)] = 1
            return Score(value=value, explanation=f"A forfeit, since {problem}.")
        return Score(value=value | {"tricks_lost": losses[card_name(card)]}, answer=card_name(card))

    return score


def _read(state: TaskState) -> Reading:
    legal = [parse_card(name) for name in state.metadata["losses"]]
    return read_reply(_reply(state.output), legal)


def _reply(output: ModelOutput) -> Reply:
    """Raises an error if the server failed, since that must not count against the model."""
    # Inspect has this one stop reason for all that it does not know, such as `error` or `abort`.
    has_failed = output.stop_reason == "unknown"
    has_not_read = output.usage and output.usage.total_tokens == 0 and not output.completion
    if has_failed or (has_not_read and output.stop_reason == "stop"):
        raise RuntimeError(f"the server did not finish its reply: {output.error or output.choices}")
    return Reply(output.completion, finish_reason=output.stop_reason)
