"""The exam as a task for Inspect, which asks, reads and scores replies as `grade` does."""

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

    loaded = load_exam(exam, positions)
    observations = last_observations(loaded.records)
    samples = []
    for observation, card_losses in zip(observations, loaded.losses, strict=True):
        legal = np.flatnonzero(np.isfinite(card_losses)).tolist()
        losses = {card_name(card): float(card_losses[card]) for card in legal}
        best = [name for name, loss in losses.items() if loss == 0]
        prompt = first_prompt(observation, loaded.game)
        samples.append(Sample(prompt, target=best, metadata={"losses": losses}))
    return Task(
        dataset=samples,
        solver=choose_card(),
        scorer=tricks_lost(),
        version=PROMPT_VERSION,
        metadata={"exam": loaded.name, "judge": loaded.judge, "prompt_version": PROMPT_VERSION},
    )


# Inspect puts the package's name before a task's, but not in an editable install of this project.
# Registering both names makes `turnover_agents/exam` work in either kind of install.
task(name="exam")(exam_task)
task(name="turnover_agents/exam")(exam_task)


@solver
def choose_card() -> Solver:
    """Ask for a card, with one retry. A position whose cards are all equally good is skipped."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if not any(state.metadata["losses"].values()):
            return state
        state = await generate(state)
        problem = _read_card(state).problem
        if problem:
            system = [each for each in state.messages if isinstance(each, ChatMessageSystem)]
            retry = ChatMessageUser(content=retry_prompt(state.input_text, problem))
            state.messages = [*system, retry]
            state = await generate(state)
            _check_output(state.output)
        return state

    return solve


@scorer(metrics={"tricks_lost": [mean(), stderr()], **{name: [mean()] for name in CAUSES}})
def tricks_lost() -> Scorer:
    """Score the tricks that the chosen card loses. A forfeit counts as the worst card.

    There is also a score for each cause of a forfeit, which is 1 if it occurred and 0 otherwise.
    """

    async def score(state: TaskState, target: Target) -> Score:
        losses = state.metadata["losses"]
        value = {"tricks_lost": max(losses.values()), **dict.fromkeys(CAUSES, 0)}
        if not any(losses.values()):
            return Score(value=value, explanation="All cards have the same value.")
        card, cause, problem = _read_card(state)
        if card is None:
            value[str(cause)] = 1
            return Score(value=value, explanation=f"A forfeit, since {problem}.")
        answer = card_name(card)
        return Score(value=value | {"tricks_lost": losses[answer]}, answer=answer)

    return score


def _read_card(state: TaskState) -> Reading:
    """The card that the model's latest reply plays, or else the reason for rejecting it."""
    _check_output(state.output)
    reply = Reply(state.output.completion, finish_reason=state.output.stop_reason)
    legal = [parse_card(name) for name in state.metadata["losses"]]
    return read_reply(reply, legal)


def _check_output(output: ModelOutput) -> None:
    """Fail the sample if the server failed, since that must not count against the model."""
    # Inspect gives this stop reason for any that it does not know, such as `error` or `abort`.
    has_failed = output.stop_reason == "unknown"
    # Some servers report a failure as an empty reply that has not read the prompt.
    is_empty = output.usage and output.usage.total_tokens == 0 and not output.completion
    if has_failed or (is_empty and output.stop_reason == "stop"):
        raise RuntimeError(f"the server did not finish its reply: {output.error or output.choices}")
