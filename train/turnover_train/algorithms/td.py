"""Fitted value iteration on the positions between tricks, with the rules as its model."""

from dataclasses import asdict, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from turnover_agents import ExpectimaxAgent, ValueNetwork
from turnover_env import BatchEnv, InputError, Positions, Setup, every_layout
from turnover_train import Algorithm, AlgorithmOptions, Batch, Config, Metrics

# Errors are divided by this many tricks, as they are for the margin heads of other algorithms.
_MARGIN_SCALE = 4.0
# With `every_game`, the chances that a drawn game has the config's layout, any layout of the
# config's deck, or any layout of any deck.
_LAYOUT_CHANCES = 0.4, 0.35, 0.25


class _Backup(NamedTuple):
    """One position in each of K games, with two estimates of seat 0's final margin."""

    games: np.ndarray  # (K,): indices into the batch of games
    positions: Positions
    values: np.ndarray  # (K,): the network's estimate for the position itself
    backed_up: np.ndarray  # (K,): from the positions that can follow; NaN after a random card


class _Examples(NamedTuple):
    """K positions to train on. Margins are from the side of the player who leads."""

    features: Tensor  # (K, ...)
    margins: Tensor  # (K,): the targets of the margin head
    finals: Tensor  # int64 (K,): the margins with which the rounds really ended


class TD(Algorithm):
    """Learns the value of a position between tricks. Each update plays `games` whole rounds.

    Two kinds of position alternate. Once the uncovered cards are turned, the backed-up value is the
    value after the best lead and the best reply. Before they are turned, it is the mean value over
    random draws of those cards. A target is the backed-up value plus λ times the error at the next
    position, so the luck of the cards that were really turned adds no noise of its own.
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
        """How many random draws of the cards to be turned are averaged in each backup."""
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
        """Refuse the settings that this algorithm would otherwise ignore."""
        config = self.config
        is_set = {
            "a match": config.episode != "round",
            "a reward other than tricks": config.reward != "tricks",
            "opponents": config.opponents or config.pool_share,
            "compile": config.compile,
        }
        unusable = [setting for setting in is_set if is_set[setting]]
        if unusable:
            raise InputError(
                f"td learns the margin of a round by self-play, and cannot use {unusable[0]}"
            )

    def update_offline(self, rows: int) -> Metrics:
        """Play this rank's rounds, and fit the network to the targets of their positions."""
        setups = self._games_of_update()
        total_rounds = rows // self.config.horizon
        rounds_each = max(total_rounds // len(setups), 1)
        parts: list[_Examples] = []
        for setup in setups:
            parts += self._play(rounds_each, setup)
        batch = {
            # The features stay on the CPU, where the network reads them.
            "features": torch.cat([part.features for part in parts]),
            "margins": torch.cat([part.margins for part in parts]).to(self.device),
            "finals": torch.cat([part.finals for part in parts]).to(self.device),
        }
        return self.fit(batch)

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The squared error of the margin, and the cross-entropy of any outcome head."""
        config = self.config
        with self.autocast():
            margin, outcome = self.network(batch["features"], with_outcome=True)
        metrics = {"loss/margin": ((margin - batch["margins"]) / _MARGIN_SCALE).square().mean()}
        loss = config.margin_weight * metrics["loss/margin"]
        if outcome is not None and config.outcome_weight:
            classes = batch["finals"] + outcome.shape[1] // 2
            metrics["loss/outcome"] = torch.nn.functional.nll_loss(outcome, classes)
            loss = loss + config.outcome_weight * metrics["loss/outcome"]
        return loss, metrics

    def _games_of_update(self) -> list[Setup]:
        """The games that share this update's rounds equally."""
        if not self.options.every_game:
            return [self.config.setup]
        setups = [self.config.setup]
        for follow, trump in product(("playable", "hand"), ("spades", "none")):
            setups.append(replace(self._draw_layout(), follow=follow, trump=trump))
        return setups

    def _draw_layout(self) -> Setup:
        """A random deck and layout, with the chances in `_LAYOUT_CHANCES`."""
        own = self.config.setup
        layouts_by_deck = every_layout()
        decks = list(layouts_by_deck)
        any_deck = decks[self.rng.integers(len(decks))]
        groups = [own], layouts_by_deck[own.suits, own.ranks], layouts_by_deck[any_deck]
        group = groups[self.rng.choice(len(groups), p=_LAYOUT_CHANCES)]
        return group[self.rng.integers(len(group))]

    def _play(self, rounds: int, setup: Setup) -> list[_Examples]:
        """Play `rounds` whole rounds with `setup`, and return their positions as examples."""
        options = asdict(self.config.game) | asdict(setup)
        env = BatchEnv(rounds, autoreset=False, **options)
        env.reset(seed=self._draw_seed())
        if self.options.hands:
            # A position has no history, so its value must be that of play that infers nothing.
            self._agent = ExpectimaxAgent(
                self.network, self._draw_seed(), self.options.hands, infer_hand=False
            )
        backups: list[_Backup] = []
        while len(games := _unfinished_games(env)):
            backups += self._play_trick(env, games)
        tricks = env.positions().tricks
        return self._examples(backups, final_margins=tricks @ [1, -1])

    def _examples(self, backups: list[_Backup], final_margins: np.ndarray) -> list[_Examples]:
        """The λ-returns of `backups`, which are in time order. Margins (N,) are seat 0's."""
        next_errors = np.zeros(len(final_margins), np.float32)
        examples = []
        for games, positions, values, backed_up in reversed(backups):
            targets = backed_up + self.config.gae_lambda * next_errors[games]
            # A random card says nothing about the value of best play, so it passes no error back.
            targets = np.where(np.isnan(backed_up), values, targets)
            next_errors[games] = targets - values
            signs = 1 - 2 * positions.player
            margins = torch.from_numpy((signs * targets).astype(np.float32))
            finals = torch.from_numpy(signs * final_margins[games])
            examples.append(_Examples(self.network.features(positions), margins, finals))
        return examples

    def _play_trick(self, env: BatchEnv, games: np.ndarray) -> list[_Backup]:
        """Play a trick in `games` (K,). Returns backups of the positions before and after it."""
        before = self._positions(env, games)
        after = before  # unlike `env`, this leaves the uncovered cards face down
        explored = np.zeros(len(games), bool)
        for _ in "lead", "reply":
            chosen, is_random = self._choose_cards(env, games)
            after = after.play(chosen)
            explored |= is_random
            cards = np.zeros(env.num_games, np.int64)
            cards[games] = chosen
            env.step(cards)
            self.count_steps(len(games))
        values_before = self.network.margins(before, 0)
        values_after = self.network.margins(after, 0)
        over_cards = _Backup(games, before, values_before, np.where(explored, np.nan, values_after))

        turning = np.flatnonzero(after.must_turn)
        draws = self.options.draws
        turned = after[turning.repeat(draws)].turn(self.rng)
        mean_values = self.network.margins(turned, 0).reshape(-1, draws).mean(axis=1)
        over_draws = _Backup(games[turning], after[turning], values_after[turning], mean_values)
        return [over_cards, over_draws]

    def _choose_cards(self, env: BatchEnv, games: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An ε-greedy card (K,) for each of `games`, and whether it differs from the best (K,)."""
        step = env.current()
        masks = step.action_mask[games]
        if self.options.hands:
            best = self._agent.act(step.observation[games], masks)
        else:
            best = np.nanargmax(self.network.card_values(self._positions(env, games)), axis=1)
        exploring = np.flatnonzero(self.rng.random(len(games)) < self.options.epsilon)
        legal = masks[exploring]
        random_scores = legal * (1 + self.rng.random(legal.shape))  # 0 for an illegal card
        cards = best.copy()
        cards[exploring] = random_scores.argmax(axis=1)
        return cards, cards != best

    def _positions(self, env: BatchEnv, games: np.ndarray) -> Positions:
        """The positions of `games` (K,), with both hands shown unless they are to stay secret."""
        positions = env.positions()[games]
        # Under `follow = hand`, a hand cannot be laid out as row cards. Both players still see it.
        stays_in_hand = self.options.hands or positions.setup.follow == "hand"
        return positions if stays_in_hand else positions.shown()

    def _draw_seed(self) -> int:
        return int(self.rng.integers(2**63))


def _unfinished_games(env: BatchEnv) -> np.ndarray:
    """The indices (K,) of the games that still have a card to play."""
    return np.flatnonzero(env.current().action_mask.any(axis=1))
