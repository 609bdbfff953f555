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
from turnover_env.options import GameOptions, checked_setup
from turnover_env.step import forfeit_reward

_MAX_REFUSALS = 2  # This many unreadable or illegal cards in a row forfeit the round.


class TextEnv:
    """A model plays a round against an agent, by calling the tool `play`.

    Forced cards are played for it. A second unreadable or illegal card in a row forfeits the round,
    and so does stopping before its end. TRL offers the model every public method as a tool, except
    `reset` and `get_reward`.

    Args:
        opponent: An agent, or a name that `load_agent` accepts.
        reward: "tricks" for the round's margin, "win" for 1, 0 or -1, or "loss" for minus the
            tricks that the model's cards lost, which depends less on luck.
        judge: The agent with which `analyze` measures those losses.
        **setup: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.
    """

    def __init__(
        self,
        opponent: Player = "greedy",
        *,
        reward: str = "tricks",
        judge: Player = "search",
        **setup: Any,
    ) -> None:
        one_of("reward", reward, ("tricks", "win", "loss"))
        env_reward = "win" if reward == "win" else "tricks"
        self.options = GameOptions(
            episode="round", reward=env_reward, **asdict(checked_setup(setup))
        )
        self._env = TurnoverGymEnv(opponent=opponent, **asdict(self.options))
        self._judge = None
        if reward == "loss":
            from turnover_agents.analysis.judges import as_searcher  # loads torch and numba

            self._judge = as_searcher(judge)
            self._judge.check_game(self.options.setup)

    def reset(self, seed: int | None = None, **row: Any) -> str:
        """Deal the round of `seed`, a column of the dataset. Returns the rules and the position.

        All the rollouts of a group come from the same row, so they share the deal.
        """
        if seed is None:
            raise InputError("the dataset needs a column `seed`, so that a group shares its deal")
        self._seed = derive_seed("text", integer("seed", seed, 0, MAX_SEED))
        self._seen, self._info = self._env.reset(seed=self._seed)
        self._earned = 0.0
        self._refusals = 0  # in a row
        self._is_over = False
        # The observation (D,) at each of the model's decisions, and the card that it chose.
        self._choices: list[tuple[np.ndarray, int]] = []
        request = "Call the tool `play` for each of your cards, until the round is over."
        rules = describe_rules(**asdict(self.options))
        self._play_forced_cards()
        return f"{rules}\n{request}\n\n{self._describe_position()}"

    # TRL shows this method's signature and docstring to the model, so they are part of the prompt.
    def play(self, card: str) -> str:
        """Play one of your legal cards.

        Args:
            card: A rank and a suit, such as AS or TH.

        Returns:
            The position at your next choice, or the result of the round.
        """
        if self._is_over or self._refusals >= _MAX_REFUSALS:
            return "The round is over."
        legal = np.flatnonzero(self._seen["action_mask"]).tolist()
        chosen, _, problem = read_reply(Reply(str(card)), legal)
        if chosen is None:
            self._refusals += 1
            if self._refusals >= _MAX_REFUSALS:
                return f"Refused, since {problem}. You forfeit."
            return f"Refused, since {problem}. This is your last try."
        self._refusals = 0
        self._choices.append((self._seen["observation"], chosen))
        self._step(chosen)
        self._play_forced_cards()
        return self._describe_position()

    def get_reward(self) -> float:
        """The reward of the rollout so far, as if it ended here."""
        result = self._earned
        if not self._is_over:
            result += self._forfeit_reward()
        if self._judge is None:
            return result
        from turnover_agents.analysis.positions import analyze

        observations = [seen for seen, _ in self._choices]
        if not self._is_over:
            observations.append(self._seen["observation"])
        if not observations:
            return 0.0
        analysis = analyze(np.stack(observations), self._judge, seed=self._seed)
        losses = analysis.losses["margin"]
        tricks_lost = sum(losses[row, card] for row, (_, card) in enumerate(self._choices))
        if not self._is_over:
            # A forfeit loses the tricks that best play was still expected to bring.
            best_margin = np.nanmax(analysis.margin[-1])
            tricks_lost += max(best_margin - result, 0)
        return -float(tricks_lost)

    def _forfeit_reward(self) -> float:
        """The reward for forfeiting the round in the current position."""
        units = forfeit_reward(
            self._info["tricks"],
            self._info["opponent_tricks"],
            score=0,
            other_score=0,
            options=self.options.for_step,
        )
        return units * self.options.reward_unit

    def _step(self, card: int) -> None:
        self._seen, reward, self._is_over, _, self._info = self._env.step(card)
        self._earned += float(reward)

    def _play_forced_cards(self) -> None:
        while not self._is_over and self._seen["action_mask"].sum() == 1:
            self._step(int(self._seen["action_mask"].argmax()))

    def _describe_position(self) -> str:
        if self._is_over:
            own = self._info["last_tricks"]
            other = self._info["opponent_last_tricks"]
            return f"The round is over. You took {own} tricks, and the opponent {other}."
        return describe(self._seen["observation"])
