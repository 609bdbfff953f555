"""Expert iteration: search with a network, and train its policy and its value on the result.

turnover train examples/expert_iteration.toml --out runs/exit
turnover eval runs/exit,agent=examples.expert_iteration:TrickSearch expert
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from turnover_agents import opponent_hands, sample_deals
from turnover_env import BatchEnv
from turnover_train import Algorithm, AlgorithmOptions, Batch, Metrics, log_policy

TEMPERATURE = 0.5  # tricks: how far the search may move the policy


class TrickSearch:
    """Tries the policy's likeliest cards to the end of the trick, and there asks the value."""

    def __init__(
        self, network: Any, seed: int | None = None, hands: int = 4, width: int = 3
    ) -> None:
        self.network, self.hands, self.width = network, hands, width
        self.rng = np.random.default_rng(seed)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        return self.search(observations, action_masks)[0].argmax(axis=1)

    def search(self, seen: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An improved policy (N, 52), and the final margin (N,) that it expects."""
        log_priors, margins = self.predict(seen, masks)
        ranks = (-log_priors).argsort(axis=1).argsort(axis=1)
        tried = (ranks < self.width) & (masks != 0) & (masks.sum(axis=1, keepdims=True) > 1)
        # A card that is not tried is taken to be as good as the position.
        values = np.repeat(margins[:, None], masks.shape[1], axis=1)
        if tried.any():
            values[tried] = self.try_cards(seen, *np.nonzero(tried))
            priors = np.exp(log_priors) * tried
            average = (priors * values).sum(axis=1) / priors.sum(axis=1).clip(1e-9)
            values = np.where(tried | ~tried.any(axis=1)[:, None], values, average[:, None])
        policy = torch.from_numpy(log_priors + values / TEMPERATURE).softmax(dim=1).numpy()
        return policy, (policy * values).sum(axis=1)

    def try_cards(self, seen: np.ndarray, rows: np.ndarray, cards: np.ndarray) -> np.ndarray:
        """The mean final margin (M,) after each of `cards` (M,), in its row of `seen` (N, D)."""
        hands = opponent_hands(seen, limit=self.hands, seed=int(self.rng.integers(2**63)))
        deals = sample_deals(
            seen[hands.parents], 1, hands=hands.masks, seed=int(self.rng.integers(2**63))
        )
        # A row's cards are all tried in the same deals, which makes their differences less noisy.
        counts = np.bincount(hands.parents)[rows]
        trials = np.arange(len(rows)).repeat(counts)
        within = np.arange(len(trials)) - (counts.cumsum() - counts)[trials]
        chosen = np.searchsorted(hands.parents, rows)[trials] + within
        env = deals.branch(chosen)
        step = env.step(cards[trials])
        if (is_reply := ~env.positions().is_leading).any():
            replies = np.zeros(len(trials), np.int64)
            log_chances, _ = self.predict(step.observation[is_reply], step.action_mask[is_reply])
            replies[is_reply] = log_chances.argmax(axis=1)
            step = env.step(replies, where=is_reply)
        positions = env.positions()
        margins = (1 - 2 * positions.player) * self.predict(step.observation, step.action_mask)[1]
        margins = np.where(positions.is_over, positions.tricks @ [1, -1], margins)
        return np.bincount(trials, margins * hands.chances[chosen])

    @torch.no_grad()
    def predict(self, seen: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's log-probabilities (N, 52) and final margins (N,)."""
        network = self.network
        rows, legal = (torch.from_numpy(x).to(network.device) for x in (seen, masks != 0))
        output = network.predict(network.features(rows), legal)
        return log_policy(output.logits, legal).cpu().numpy(), output.margin.cpu().numpy()


class ExpertIteration(Algorithm):
    """Plays `games` whole rounds with the search in each update."""

    agent_class = TrickSearch
    unread_keys = (
        "clip", "entropy", "final_entropy", "kl", "final_kl", "gamma", "horizon", "hindsight",
        "value_weight", "opponents", "pool_share", "episode", "reward", "outcome_weight",
    )  # fmt: skip

    class Options(AlgorithmOptions):
        hands: int = 2
        """The opponent's hands in which each card is tried, in training."""

    @property
    def offline(self) -> bool:
        return True

    def update_offline(self, rows: int) -> Metrics:
        rounds = rows // self.config.horizon
        env = BatchEnv(rounds, episode="round", autoreset=False, **asdict(self.config.size))
        step = env.reset(seed=int(self.rng.integers(2**63)))
        search = TrickSearch(self.network, int(self.rng.integers(2**63)), self.options.hands)
        turns = []
        while len(games := np.flatnonzero(step.action_mask.any(axis=1))):
            seen, masks = step.observation[games], step.action_mask[games]
            policy, values = search.search(seen, masks)
            turns.append((games, 1 - 2 * step.player[games], seen, masks, policy, values))
            cards = np.zeros(rounds, np.int64)
            noise = self.rng.gumbel(size=policy.shape)
            cards[games] = np.where(masks, np.log(policy + 1e-30) + noise, -np.inf).argmax(axis=1)
            step = env.step(cards)
            self.count_steps(len(games))
        # A value's target mixes the search's value with the later ones, and at last the result.
        later, parts = (env.positions().tricks @ [1, -1]).astype(np.float32), []
        for games, signs, seen, masks, policy, values in reversed(turns):
            trace = self.config.gae_lambda
            targets = (1 - trace) * values + trace * signs * later[games]
            later[games] = signs * targets
            parts.append((seen, masks != 0, policy, targets.astype(np.float32)))
        columns = (
            torch.from_numpy(np.concatenate(c)).to(self.device) for c in zip(*parts, strict=True)
        )
        observations, legal, policies, margins = columns
        batch = {"action_masks": legal, "policies": policies, "margins": margins}
        return self.fit({"features": self.features(observations), **batch})

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        output = self.predict(batch["features"], batch["action_masks"])
        log_chances = log_policy(output.logits, batch["action_masks"])
        policy = -(batch["policies"] * log_chances).sum(dim=1).mean()
        critic, metrics = self.critic_loss(output, batch)
        return policy + critic, metrics | {"loss/policy": policy}
