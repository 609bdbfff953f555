"""Fitted value iteration on the positions between tricks, with the rules as its model."""

from dataclasses import asdict, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from turnover_agents import ExpectimaxAgent, ValueNetwork
from turnover_env import BatchEnv, InputError, Positions, Size, every_layout
from turnover_train import Algorithm, AlgorithmOptions, Batch, Config, Metrics

_UNIT = 4.0  # tricks; the loss is in the same unit as that of other algorithms' margin heads
# With `every_game`, the chances that a drawn game has the config's layout, its deck, or any deck.
_LAYOUT_CHANCES = 0.4, 0.35, 0.25


class _Step(NamedTuple):
    """One position in each of K games. Values are seat 0's final margin."""

    games: np.ndarray  # (K,)
    positions: Positions
    values: np.ndarray  # (K,): the network's own
    backups: np.ndarray  # (K,): from the positions that can follow; NaN after a random card


class TD(Algorithm):
    """Learns the value of a position between tricks, from `games` whole rounds an update.

    Once the cards are turned, the backup is the value after the best lead and the best reply.
    Before, it is the mean over draws of those cards. A target adds λ times the error at the next
    position, so the cards that happened to be turned add no noise of their own.
    """

    network_class = ValueNetwork
    agent_class = ExpectimaxAgent
    unread_keys = (
        "clip", "entropy", "final_entropy", "kl", "final_kl", "gamma", "horizon", "hindsight",
        "value_weight",
    )  # fmt: skip
    network: ValueNetwork

    class Options(AlgorithmOptions):
        draws: int = Field(default=12, ge=1, le=1024)
        """Draws of the cards to be turned, in each backup."""
        epsilon: float = Field(default=0.015, ge=0, le=1)
        """The chance of a random card."""
        hands: int = Field(default=0, ge=0, le=325)
        """With 0, both hands are shown. Otherwise they are secret, and a player averages over
        this many of the other's possible hands, which is slower."""
        every_game: bool = False
        """Whether to learn every rule set, layout and deck. A fifth of the rounds are then of the
        config's game, and a fifth under each rule set, in a layout that is drawn for the update."""

    @classmethod
    def network_shape(cls, config: Config, options: Options) -> Any:
        return replace(super().network_shape(config, options), sees_rules=options.every_game)

    @property
    def offline(self) -> bool:
        return True

    def setup(self) -> None:
        config = self.config
        unusable = {
            "a match": config.episode != "round",
            "another reward than tricks": config.reward != "tricks",
            "opponents": config.opponents or config.pool_share,
            "compile": config.compile,
        }
        for what, is_set in unusable.items():
            if is_set:
                raise InputError(
                    f"td learns the margin of a round by self-play, and cannot use {what}"
                )

    def update_offline(self, rows: int) -> Metrics:
        sizes = self._games_of_update()
        rounds = max(rows // self.config.horizon // len(sizes), 1)
        parts = [part for size in sizes for part in self._play(rounds, size)]
        columns = (torch.cat(column) for column in zip(*parts, strict=True))
        features, margins, finals = columns
        # The network reads its features on the CPU.
        batch = {"margins": margins.to(self.device), "finals": finals.to(self.device)}
        return self.fit({"features": features, **batch})

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        with self.autocast():
            margin, outcome = self.network(batch["features"], with_outcome=True)
        parts = {"margin": ((margin - batch["margins"]) / _UNIT).square().mean()}
        if outcome is not None and self.config.outcome_weight:
            classes = batch["finals"] + outcome.shape[1] // 2
            parts["outcome"] = torch.nn.functional.nll_loss(outcome, classes)
        terms = [getattr(self.config, f"{name}_weight") * part for name, part in parts.items()]
        return torch.stack(terms).sum(), {f"loss/{name}": part for name, part in parts.items()}

    def _games_of_update(self) -> list[Size]:
        """The games that share this update's rounds equally."""
        if not self.options.every_game:
            return [self.config.size]
        rule_sets = product(("playable", "hand"), ("spades", "none"))
        drawn = [replace(self._draw_layout(), follow=f, trump=t) for f, t in rule_sets]
        return [self.config.size, *drawn]

    def _draw_layout(self) -> Size:
        own, layouts = self.config.size, every_layout()
        decks = list(layouts)
        any_deck = decks[self.rng.integers(len(decks))]
        groups = [own], layouts[own.suits, own.ranks], layouts[any_deck]
        group = groups[self.rng.choice(len(groups), p=_LAYOUT_CHANCES)]
        return group[self.rng.integers(len(group))]

    def _play(self, rounds: int, size: Size) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Play whole rounds. Returns features, targets and final margins, for the leaders."""
        env = BatchEnv(rounds, autoreset=False, **asdict(self.config.game) | asdict(size))
        env.reset(seed=self._seed())
        if hands := self.options.hands:
            # A position has no history, so its value is that of play that infers nothing.
            self._agent = ExpectimaxAgent(self.network, self._seed(), hands, infer_hand=False)
        steps = [step for trick in iter(lambda: self._trick(env), []) for step in trick]
        errors, finals = np.zeros(env.num_games, np.float32), env.positions().tricks @ [1, -1]
        parts = []
        for games, positions, values, backups in reversed(steps):
            targets = backups + self.config.gae_lambda * errors[games]
            # A random card says nothing about the value of best play, so it passes no error back.
            targets = np.where(np.isnan(backups), values, targets)
            errors[games] = targets - values
            signs = 1 - 2 * positions.player
            margins = torch.from_numpy((signs * targets).astype(np.float32))
            features = self.network.features(positions)
            parts.append((features, margins, torch.from_numpy(signs * finals[games])))
        return parts

    def _trick(self, env: BatchEnv) -> list[_Step]:
        """Play a trick in each round that has not ended. Returns the positions around it."""
        if not len(games := np.flatnonzero(env.current().action_mask.any(axis=1))):
            return []
        before = after = self._positions(env, games)
        explored = np.zeros(len(games), bool)
        for _ in "lead", "reply":
            cards = np.zeros(env.num_games, np.int64)
            cards[games], is_random = self._choose(env, games)
            after, explored = after.play(cards[games]), explored | is_random
            env.step(cards)
            self.count_steps(len(games))
        values, reached = self.network.margins(before, 0), self.network.margins(after, 0)
        turns, draws = np.flatnonzero(after.must_turn), self.options.draws
        turned = self.network.margins(after[turns.repeat(draws)].turn(self.rng), 0)
        return [
            _Step(games, before, values, np.where(explored, np.nan, reached)),
            _Step(
                games[turns], after[turns], reached[turns], turned.reshape(-1, draws).mean(axis=1)
            ),
        ]

    def _choose(self, env: BatchEnv, games: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A card (K,) for each of `games`, and whether it is a random one in place of the best."""
        step = env.current()
        masks = step.action_mask[games]
        if self.options.hands:
            best = self._agent.act(step.observation[games], masks)
        else:
            best = np.nanargmax(self.network.card_values(self._positions(env, games)), axis=1)
        explores, cards = (
            np.flatnonzero(self.rng.random(len(games)) < self.options.epsilon),
            best.copy(),
        )
        cards[explores] = (masks[explores] * (1 + self.rng.random(masks[explores].shape))).argmax(
            axis=1
        )
        return cards, cards != best

    def _positions(self, env: BatchEnv, games: np.ndarray) -> Positions:
        positions = env.positions()[games]
        # Under `follow = hand`, a hand cannot be laid out as row cards. Both players still see it.
        stays_in_hand = self.options.hands or positions.size.follow == "hand"
        return positions if stays_in_hand else positions.shown()

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))
