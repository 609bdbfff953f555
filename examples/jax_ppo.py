"""Self-play PPO in JAX, in one file. The whole training loop is one compiled function.

python examples/jax_ppo.py
turnover eval examples.jax_ppo:Player greedy
"""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import typer
from jax import Array, lax
from pgx.experimental import auto_reset

from turnover_env import LAYOUT
from turnover_env.pgx import State, TurnoverBridge

WEIGHTS = "runs/jax_ppo.npz"
GAMES = 256
HORIZON = 16  # the cards that are played in each game between two updates
MINIBATCH = 512
LEARNING_RATE = 5e-3
GAE_LAMBDA = 0.5
CLIP = 0.2
ENTROPY_WEIGHT = 0.01
VALUE_WEIGHT = 0.25
WIDTH = 32
CARD_FEATURES = 20  # F, the number that `card_features` computes

Weights = dict[str, Array]


class Transition(NamedTuple):
    """One card in each game. Values and rewards are for the player who played it."""

    observation: Array
    mask: Array
    card: Array
    log_prob: Array
    value: Array
    reward: Array
    sign: Array  # 1 if the same player moves next, -1 if the other does, and 0 after the last card


class Learner(NamedTuple):
    """What a gradient step changes."""

    weights: Weights
    optimizer_state: Any


def card_features(observations: Array) -> Array:
    """For each card, where it is, and what lies above and below it in its suit: (N, 4, 13, F)."""

    def plane(name: str) -> Array:
        return observations[:, LAYOUT[name]].reshape(-1, 4, 13)

    hand, row, opponent_row, led = map(plane, ("hand", "row", "opponent_row", "led"))
    unseen = 1 - hand - row - opponent_row - plane("played") - plane("opponent_played")
    covering = plane("covering")
    features = [hand, row, opponent_row, unseen, led, covering]
    # For five sets of cards, count those above and those below each card in its suit.
    is_higher = jnp.tril(jnp.ones((13, 13)), -1)  # [i, j] is 1 if rank i is above rank j
    for cards in hand + row, opponent_row, unseen, led, opponent_row * covering:
        features += [jnp.tanh(cards @ is_higher / 2), jnp.tanh(cards @ is_higher.T / 2)]
    is_trump = (jnp.arange(4) == 3)[:, None]
    rank = jnp.arange(13) / 12
    following = observations[:, LAYOUT["following"], None]
    cards_played = observations[:, LAYOUT["cards_played"], None]
    for feature in is_trump, rank, following, cards_played:
        features.append(jnp.broadcast_to(feature, hand.shape))
    return jnp.stack(features, axis=-1)


def initial_weights(key: Array) -> Weights:
    """A random matrix (inputs, outputs) and a bias of zeros for each layer."""
    shapes = {
        "card": (CARD_FEATURES, WIDTH),
        "context": (2 * WIDTH, 2 * WIDTH),
        "context_to_card": (2 * WIDTH, WIDTH),
        "hidden": (WIDTH, WIDTH),
        "policy": (WIDTH, 1),
        "value": (2 * WIDTH, 1),
    }
    weights = {}
    layer_keys = jax.random.split(key, len(shapes))
    for (name, shape), layer_key in zip(shapes.items(), layer_keys, strict=True):
        weights[name] = jax.random.normal(layer_key, shape) / np.sqrt(shape[0])
        weights[f"{name}_bias"] = jnp.zeros(shape[1])
    return weights


def predict(weights: Weights, observations: Array, masks: Array) -> tuple[Array, Array]:
    """The log-probabilities (N, 52) of the cards, and the mover's value (N,)."""

    def layer(name: str, inputs: Array) -> Array:
        return inputs @ weights[name] + weights[f"{name}_bias"]

    # Every card goes through the same layers, and sees a summary of the side suits and the trumps.
    cards = jax.nn.relu(layer("card", card_features(observations)))
    suits = cards.mean(axis=2)
    summary = jnp.concatenate([suits[:, :3].sum(axis=1), suits[:, 3]], axis=1)
    context = jax.nn.relu(layer("context", summary))
    cards = jax.nn.relu(layer("hidden", cards) + layer("context_to_card", context)[:, None, None])
    logits = layer("policy", cards).reshape(masks.shape)
    # Finite, since 0 * -inf would make the entropy NaN.
    log_probs = jax.nn.log_softmax(jnp.where(masks, logits, -1e9))
    return log_probs, layer("value", context)[:, 0]


def collect(env: TurnoverBridge, weights: Weights, state: State, key: Array) -> tuple[State, Any]:
    """Play HORIZON cards in every game. The transitions' arrays start with (HORIZON, GAMES)."""
    step = jax.vmap(auto_reset(env.step, env.init))
    games = jnp.arange(GAMES)

    def play_card(state: State, key: Array) -> tuple[State, Transition]:
        card_key, deal_key = jax.random.split(key)
        seen = state.observation
        mask = state.legal_action_mask
        mover = state.current_player
        log_probs, value = predict(weights, seen, mask)
        card = jax.random.categorical(card_key, log_probs)
        after = step(state, card, jax.random.split(deal_key, GAMES))
        # A follower who wins moves again, so the side does not change at every step.
        sign = jnp.where(after.current_player == mover, 1, -1) * ~after.terminated
        reward = after.rewards[games, mover]
        return after, Transition(seen, mask, card, log_probs[games, card], value, reward, sign)

    return lax.scan(play_card, state, jax.random.split(key, HORIZON))


def advantages_of(rollout: Transition, last_value: Array) -> Array:
    """Generalized advantage estimates, (HORIZON, GAMES)."""

    def step_back(later_return: Array, now: Transition) -> tuple[Array, Array]:
        advantage = now.reward + now.sign * later_return - now.value
        return now.value + GAE_LAMBDA * advantage, advantage

    return lax.scan(step_back, last_value, rollout, reverse=True)[1]


def loss(weights: Weights, batch: Transition, advantages: Array) -> Array:
    """PPO's clipped objective, with an entropy bonus and the value's squared error."""
    log_probs, values = predict(weights, batch.observation, batch.mask)
    value_error = jnp.square(values - (batch.value + advantages)).mean()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio = jnp.exp(log_probs[jnp.arange(MINIBATCH), batch.card] - batch.log_prob)
    gain = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages).mean()
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1).mean()
    return -gain - ENTROPY_WEIGHT * entropy + VALUE_WEIGHT * value_error


@partial(jax.jit, static_argnames="updates")
def train(key: Array, updates: int) -> Weights:
    """The weights after `updates` rollouts, with one pass over each."""
    env = TurnoverBridge(episode="round", reward="tricks")
    minibatches = GAMES * HORIZON // MINIBATCH
    schedule = optax.linear_schedule(LEARNING_RATE, 0, updates * minibatches)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule))

    def gradient_step(
        learner: Learner, minibatch: tuple[Transition, Array]
    ) -> tuple[Learner, None]:
        gradients = jax.grad(loss)(learner.weights, *minibatch)
        changes, optimizer_state = optimizer.update(gradients, learner.optimizer_state)
        return Learner(optax.apply_updates(learner.weights, changes), optimizer_state), None

    def update(carry: tuple[Learner, State], key: Array) -> tuple[tuple[Learner, State], None]:
        learner, state = carry
        play_key, order_key = jax.random.split(key)
        state, rollout = collect(env, learner.weights, state, play_key)
        _, last_value = predict(learner.weights, state.observation, state.legal_action_mask)
        order = jax.random.permutation(order_key, GAMES * HORIZON).reshape(minibatches, MINIBATCH)

        def shuffled(array: Array) -> Array:
            """From (HORIZON, GAMES, ...) to (minibatches, MINIBATCH, ...)."""
            return array.reshape(-1, *array.shape[2:])[order]

        batches = jax.tree.map(shuffled, (rollout, advantages_of(rollout, last_value)))
        learner, _ = lax.scan(gradient_step, learner, batches)
        return (learner, state), None

    weights_key, deal_key, updates_key = jax.random.split(key, 3)
    weights = initial_weights(weights_key)
    state = jax.vmap(env.init)(jax.random.split(deal_key, GAMES))
    learner = Learner(weights, optimizer.init(weights))
    (learner, _), _ = lax.scan(update, (learner, state), jax.random.split(updates_key, updates))
    return learner.weights


def main(steps: int = 1_000_000, seed: int = 0, out: Path = Path(WEIGHTS)) -> None:
    updates = max(steps // (GAMES * HORIZON), 1)
    weights = train(jax.random.key(seed), updates)
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb") as file:
        np.savez(file, allow_pickle=False, **weights)


class Player:
    """The trained network as an agent, which plays its likeliest card."""

    def __init__(self, seed: int | None = None, path: str = WEIGHTS) -> None:
        with np.load(path) as file:
            self.weights = {name: jnp.asarray(file[name]) for name in file}
        self.predict = jax.jit(predict)

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        # JAX compiles once for each shape, so the batch is padded to a power of two.
        count = len(observations)
        padded_count = 2 ** (count - 1).bit_length()
        rows = np.arange(padded_count) % count
        log_probs, _ = self.predict(self.weights, observations[rows], action_masks[rows] != 0)
        return np.asarray(log_probs)[:count].argmax(axis=1)


if __name__ == "__main__":
    typer.run(main)
