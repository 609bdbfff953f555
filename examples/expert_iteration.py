"""Expert iteration: search with a network, and train its policy and its value on the result.

turnover train examples/expert_iteration.toml --out runs/exit
turnover eval runs/exit,agent=examples.expert_iteration:TrickSearch expert
"""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turnover_agents import Hands, opponent_hands, sample_deals
from turnover_env import BatchEnv, Positions
from turnover_train import Algorithm, AlgorithmOptions, Batch, Metrics, log_policy

# In tricks. The lower it is, the further the search moves the policy from the network's.
TEMPERATURE = 0.5


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def seat0_margins(positions: Positions) -> np.ndarray:
    """Seat 0's tricks minus seat 1's, (N,)."""
    return positions.tricks[:, 0] - positions.tricks[:, 1]


def pair_with_hands(rows: np.ndarray, hands: Hands) -> tuple[np.ndarray, np.ndarray]:
    """Pair each of M candidate cards with every hand that was drawn for its row, in `rows` (M,).

    Returns:
        For each of the K pairs, the index of its candidate (K,) and that of its hand (K,).
    """
    # The hands are ordered by row, so those of one row are consecutive.
    hand_counts = np.bincount(hands.parents)[rows]
    first_hands = np.searchsorted(hands.parents, rows)
    first_pairs = hand_counts.cumsum() - hand_counts
    candidates = np.arange(len(rows)).repeat(hand_counts)
    offsets = np.arange(len(candidates)) - first_pairs[candidates]
    return candidates, first_hands[candidates] + offsets


class TrickSearch:
    """Plays out the policy's likeliest cards to the end of the trick, and values the results.

    Args:
        network: A network with a policy and a margin head.
        seed: Fixes the hidden cards that are drawn.
        hands: The number of the opponent's possible hands in which each card is tried.
        width: The number of cards that are tried in each position.
    """

    def __init__(
        self, network: Any, seed: int | None = None, hands: int = 4, width: int = 3
    ) -> None:
        self.network = network
        self.hands = hands
        self.width = width
        self.rng = np.random.default_rng(seed)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        policy, _ = self.search(observations, action_masks)
        return policy.argmax(axis=1)

    def search(self, observations: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An improved policy (N, 52), and the final margin (N,) that it expects."""
        log_priors, margins = self.predict(observations, masks)
        prior_ranks = (-log_priors).argsort(axis=1).argsort(axis=1)  # 0 for the likeliest card
        has_choice = masks.sum(axis=1, keepdims=True) > 1
        is_tried = (prior_ranks < self.width) & (masks != 0) & has_choice
        # A forced card is not searched, and keeps the network's value of the position.
        values = np.repeat(margins[:, None], masks.shape[1], axis=1)
        if is_tried.any():
            rows, cards = np.nonzero(is_tried)
            values[is_tried] = self.try_cards(observations, rows, cards)
            # The other cards of a searched position get the tried cards' mean under the prior.
            priors = np.exp(log_priors) * is_tried
            average = (priors * values).sum(axis=1) / priors.sum(axis=1).clip(1e-9)
            is_left_out = is_tried.any(axis=1, keepdims=True) & ~is_tried
            values = np.where(is_left_out, average[:, None], values)
        policy = torch.from_numpy(log_priors + values / TEMPERATURE).softmax(dim=1).numpy()
        return policy, (policy * values).sum(axis=1)

    def try_cards(
        self, observations: np.ndarray, rows: np.ndarray, cards: np.ndarray
    ) -> np.ndarray:
        """The mean final margin (M,) after playing `cards` (M,) in `rows` (M,) of observations."""
        hands = opponent_hands(observations, limit=self.hands, seed=new_seed(self.rng))
        # One deal for each hand. The player who searches is in seat 0 of every deal.
        deals = sample_deals(
            observations[hands.parents], 1, hands=hands.masks, seed=new_seed(self.rng)
        )
        # A row's cards are all tried in the same deals, which makes their differences less noisy.
        candidates, hand_indices = pair_with_hands(rows, hands)
        env = deals.branch(hand_indices)
        step = env.step(cards[candidates])

        # Where the card was a lead, the opponent completes the trick with its likeliest reply.
        must_reply = ~env.positions().is_leading
        if must_reply.any():
            log_probs, _ = self.predict(step.observation[must_reply], step.action_mask[must_reply])
            replies = np.zeros(len(candidates), np.int64)
            replies[must_reply] = log_probs.argmax(axis=1)
            step = env.step(replies, where=must_reply)

        positions = env.positions()
        _, movers_margins = self.predict(step.observation, step.action_mask)
        predicted = (1 - 2 * positions.player) * movers_margins  # for seat 0
        margins = np.where(positions.is_over, seat0_margins(positions), predicted)
        return np.bincount(candidates, weights=margins * hands.chances[hand_indices])

    @torch.no_grad()
    def predict(self, observations: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's log-probabilities (N, 52) and the movers' final margins (N,)."""
        device = self.network.device
        features = self.network.features(torch.from_numpy(observations).to(device))
        legal = torch.from_numpy(masks != 0).to(device)
        output = self.network.predict(features, legal)
        return log_policy(output.logits, legal).cpu().numpy(), output.margin.cpu().numpy()


class Turn(NamedTuple):
    """One searched decision in each of the K games that were still in progress."""

    games: np.ndarray  # (K,): the games' indices
    signs: np.ndarray  # (K,): 1 if seat 0 decides, and -1 if seat 1 does
    observations: np.ndarray  # (K, D)
    legal: np.ndarray  # bool (K, 52)
    policy: np.ndarray  # (K, 52): the search's policy
    values: np.ndarray  # (K,): the final margin that the search expects for the deciding player


class ExpertIteration(Algorithm):
    """In each update, plays `games` whole rounds with the search, and then imitates it."""

    agent_class = TrickSearch
    unread_keys = (
        "clip", "entropy", "final_entropy", "kl", "final_kl", "gamma", "horizon", "hindsight",
        "value_weight", "opponents", "pool_share", "episode", "reward", "outcome_weight",
    )  # fmt: skip

    class Options(AlgorithmOptions):
        hands: int = 2
        """The number of the opponent's hands in which each card is tried, in training."""

    @property
    def offline(self) -> bool:
        return True  # It plays its own games, so it needs no rollout from the trainer.

    def update_offline(self, rows: int) -> Metrics:
        turns, final_margins = self.play_rounds(rows // self.config.horizon)
        turns.reverse()  # Each target depends on the later ones.
        targets = self.value_targets(turns, final_margins)

        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).to(self.device)

        batch = {
            "features": self.features(joined([turn.observations for turn in turns])),
            "action_masks": joined([turn.legal for turn in turns]),
            "policies": joined([turn.policy for turn in turns]),
            "margins": joined(targets),
        }
        return self.fit(batch)

    def play_rounds(self, rounds: int) -> tuple[list[Turn], np.ndarray]:
        """Let the search play both seats. Returns the turns, and seat 0's final margins (N,)."""
        env = BatchEnv(rounds, episode="round", autoreset=False, **asdict(self.config.setup))
        step = env.reset(seed=new_seed(self.rng))
        searcher = TrickSearch(self.network, new_seed(self.rng), self.options.hands)
        turns = []
        while step.action_mask.any():
            games = np.flatnonzero(step.action_mask.any(axis=1))
            observations = step.observation[games]
            legal = step.action_mask[games] != 0
            policy, values = searcher.search(observations, legal)
            signs = 1 - 2 * step.player[games]
            turns.append(Turn(games, signs, observations, legal, policy, values))
            # The largest sum of a log-probability and Gumbel noise is a sample from the policy.
            scores = np.log(policy + 1e-30) + self.rng.gumbel(size=policy.shape)
            cards = np.zeros(rounds, np.int64)
            cards[games] = np.where(legal, scores, -np.inf).argmax(axis=1)
            step = env.step(cards)
            self.count_steps(len(games))
        return turns, seat0_margins(env.positions())

    def value_targets(self, last_first: list[Turn], final_margins: np.ndarray) -> list[np.ndarray]:
        """The λ-returns (K,) of each turn, which mix the search's values with the final margin."""
        trace = self.config.gae_lambda
        next_return = final_margins.astype(np.float32)  # for seat 0
        targets = []
        for turn in last_first:
            returns = (1 - trace) * turn.values + trace * turn.signs * next_return[turn.games]
            next_return[turn.games] = turn.signs * returns
            targets.append(returns.astype(np.float32))
        return targets

    def loss(self, batch: Batch) -> tuple[Tensor, Metrics]:
        """The cross-entropy with the search's policy, and the loss of the margin head."""
        output = self.predict(batch["features"], batch["action_masks"])
        log_probs = log_policy(output.logits, batch["action_masks"])
        policy_loss = -(batch["policies"] * log_probs).sum(dim=1).mean()
        critic_loss, metrics = self.critic_loss(output, batch)
        return policy_loss + critic_loss, metrics | {"loss/policy": policy_loss}
