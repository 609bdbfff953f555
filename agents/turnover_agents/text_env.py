"""One seat of a round as an environment for TRL's `GRPOTrainer(environment_factory=...)`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from turnover_agents.gym_env import TurnoverGymEnv
from turnover_agents.loading import Player
from turnover_agents.text.replies import Reply, read_reply
from turnover_env import describe, describe_rules
from turnover_env.engine.dealing import MAX_SEED, derive_seed
from turnover_env.errors import InputError, integer, one_of
from turnover_env.options import GameOptions
from turnover_env.size import checked_size
from turnover_env.step import forfeit_reward


class TextEnv:
    """A model plays a round against an agent, by calling the tool `play`.

    Forced cards are played for it. A second unreadable or illegal card in a row forfeits the round,
    and so does stopping before its end. TRL takes every other public method for a tool.

    Args:
        opponent: An agent, or a name that `load_agent` accepts.
        reward: "tricks" for the round's margin, "win" for 1, 0 or -1, or "loss" for minus the
            tricks that the model's cards lost, which has less luck in it.
        judge: What `analyze` measures those losses with.
        **size: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.
    """

    def __init__(
        self,
        opponent: Player = "greedy",
        *,
        reward: str = "tricks",
        judge: Player = "search",
        **size: Any,
    ) -> None:
        one_of("reward", reward, ("tricks", "win", "loss"))
        paid = "win" if reward == "win" else "tricks"
        self.options = GameOptions(episode="round", reward=paid, **asdict(checked_size(size)))
        self._env, self._judge = TurnoverGymEnv(opponent=opponent, **asdict(self.options)), None
        if reward == "loss":
            from turnover_agents.analysis.judges import as_searcher  # loads torch and numba

            self._judge = as_searcher(judge)
            self._judge.check_game(self.options.size)

    def reset(self, seed: int | None = None, **row: Any) -> str:
        """Deal the round of `seed`, a column of the dataset. Returns the rules and the position.

        The rollouts of a group have one row, so they share the deal.
        """
        if seed is None:
            raise InputError("the dataset needs a column `seed`, so that a group shares its deal")
        self._seed = derive_seed("text", integer("seed", seed, 0, MAX_SEED))
        self._seen, self._info = self._env.reset(seed=self._seed)
        self._paid, self._refusals, self._is_over = 0.0, 0, False
        self._choices: list[tuple[np.ndarray, int]] = []
        request = "Call the tool `play` for each of your cards, until the round is over."
        return f"{describe_rules(**asdict(self.options))}\n{request}\n\n{self._next_choice()}"

    def play(self, card: str) -> str:
        """Play one of your legal cards.

        Args:
            card: A rank and a suit, such as AS or TH.

        Returns:
            The position at your next choice, or the result of the round.
        """
        if self._is_over or self._refusals > 1:
            return "The round is over."
        legal = np.flatnonzero(self._seen["action_mask"]).tolist()
        chosen, _, problem = read_reply(Reply(str(card)), legal)
        if chosen is None:
            self._refusals += 1
            return f"Refused, since {problem}. " + (
                "You forfeit." if self._refusals > 1 else "This is your last try."
            )
        self._refusals = 0
        self._choices.append((self._seen["observation"], chosen))
        self._step(chosen)
        return self._next_choice()

    def get_reward(self) -> float:
        """The reward of the rollout so far, as if it ended here."""
        tricks = self._info["tricks"], self._info["opponent_tricks"]
        result = self._paid
        if not self._is_over:
            result += (
                forfeit_reward(*tricks, 0, 0, self.options.for_step) * self.options.reward_unit
            )
        if self._judge is None:
            return result
        from turnover_agents.analysis.positions import analyze

        rows = [seen for seen, _ in self._choices] + [self._seen["observation"]] * (
            not self._is_over
        )
        if not rows:
            return 0.0
        found = analyze(np.stack(rows), self._judge, seed=self._seed)
        lost = sum(found.losses["margin"][row, card] for row, (_, card) in enumerate(self._choices))
        # A forfeit loses the tricks that best play was still expected to bring.
        return -float(lost + (0 if self._is_over else max(np.nanmax(found.margin[-1]) - result, 0)))

    def _step(self, card: int) -> None:
        self._seen, reward, self._is_over, _, self._info = self._env.step(card)
        self._paid += float(reward)

    def _next_choice(self) -> str:
        while not self._is_over and self._seen["action_mask"].sum() == 1:
            self._step(int(self._seen["action_mask"].argmax()))
        if self._is_over:
            own, other = self._info["last_tricks"], self._info["opponent_last_tricks"]
            return f"The round is over. You took {own} tricks, and the opponent {other}."
        return describe(self._seen["observation"])
