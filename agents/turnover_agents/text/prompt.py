"""What a language model is asked. `grade`, `eval`, Inspect and the training rows all use this."""

from dataclasses import asdict

import numpy as np

from turnover_env import decode_observation, describe, describe_rules
from turnover_env.options import GameOptions
from turnover_env.view import setup_of

# Scores under different wordings cannot be compared. Raise this with any change to the text here
# or in `turnover_env.prompts`, or to the way in which replies are read.
PROMPT_VERSION = 2
_REQUEST = (
    "Choose exactly one of your legal cards. End your reply with a last line of the form "
    '"Answer: CARD", where CARD is that card.'
)


def first_prompt(observation: np.ndarray, options: GameOptions | None) -> str:
    """The prompt for one observation (D,).

    An observation does not show the objective, so the reward and the target come from `options`.
    """
    game = asdict(options) if options else {}
    game["episode"] = "match" if decode_observation(observation).match else "round"
    game |= asdict(setup_of(observation))
    rules = describe_rules(**game)
    return f"{rules}\n\n{describe(observation)}\n\n{_REQUEST}"


def retry_prompt(first: str, problem: str) -> str:
    """The prompt after a reply that played no legal card."""
    return f"{first}\n\nYour last reply was not accepted, since {problem}. This is your last try."
