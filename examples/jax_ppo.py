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
GAMES, HORIZON, MINIBATCH = 256, 16, 512
LEARNING_RATE, GAE_LAMBDA, CLIP = 5e-3, 0.5, 0.2
ENTROPY_WEIGHT, VALUE_WEIGHT = 0.01, 0.25
WIDTH = 32
CARD_FEATURES = 20

Weights = dict[str, Array]


class Transition(NamedTuple):
    """One card in each game. Every figure is from the side of the player who played it."""

    observation: Array
    mask: Array
    card: Array
    log_prob: Array
    value: Array
    reward: Array
    sign: Array  # 1 if the same player moves next, -1 if the other does, and 0 after the last card


def card_features(observations: Array) -> Array:
    """For each card, where it is, and what lies above and below it in its suit: (N, 4, 13, F)."""

    def plane(name: str) -> Array:
        return observations[:, LAYOUT[name]].reshape(-1, 4, 13)

    hand, row, opponent_row, led = map(plane, ("hand", "row", "opponent_row", "led"))
    unseen = 1 - hand - row - opponent_row - plane("played") - plane("opponent_played")
    features = [hand, row, opponent_row, unseen, led, plane("covering")]
    is_higher = jnp.tril(jnp.ones((13, 13)), -1)
    for cards in hand + row, opponent_row, unseen, led, opponent_row * plane("covering"):
        features += [jnp.tanh(cards @ is_higher / 2), jnp.tanh(cards @ is_higher.T / 2)]
    is_trump = (jnp.arange(4) == 3)[:, None]
    flags = [observations[:, LAYOUT[name], None] for name in ("following", "cards_played")]
    features += [jnp.broadcast_to(x, hand.shape) for x in (is_trump, jnp.arange(13) / 12, *flags)]
    return jnp.stack(features, axis=-1)


def initial_weights(key: Array) -> Weights:
    shapes = {
        "card": (CARD_FEATURES, WIDTH),
        "context": (2 * WIDTH, 2 * WIDTH),
        "context_to_card": (2 * WIDTH, WIDTH),
        "hidden": (WIDTH, WIDTH),
        "policy": (WIDTH, 1),
        "value": (2 * WIDTH, 1),
    }
    weights = {}
    for (name, shape), own_key in zip(shapes.items(), jax.random.split(key, 6), strict=True):
        weights[name] = jax.random.normal(own_key, shape) / np.sqrt(shape[0])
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
    return jax.nn.log_softmax(jnp.where(masks, logits, -1e9)), layer("value", context)[:, 0]


def collect(env: TurnoverBridge, weights: Weights, state: State, key: Array) -> tuple[State, Any]:
    """Play HORIZON cards in every game. The transitions' arrays start with (HORIZON, GAMES)."""
    step = jax.vmap(auto_reset(env.step, env.init))
    games = jnp.arange(GAMES)

    def play_card(state: State, key: Array) -> tuple[State, Transition]:
        card_key, deal_key = jax.random.split(key)
        seen, mask, mover = state.observation, state.legal_action_mask, state.current_player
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

    def gradient_step(learner: Any, minibatch: Any) -> tuple[Any, None]:
        weights, moments = learner
        changes, moments = optimizer.update(jax.grad(loss)(weights, *minibatch), moments)
        return (optax.apply_updates(weights, changes), moments), None

    def update(carry: Any, key: Array) -> tuple[Any, None]:
        (weights, moments), state = carry
        play_key, order_key = jax.random.split(key)
        state, rollout = collect(env, weights, state, play_key)
        _, last_value = predict(weights, state.observation, state.legal_action_mask)
        order = jax.random.permutation(order_key, GAMES * HORIZON).reshape(minibatches, MINIBATCH)
        batches = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:])[order],
            (rollout, advantages_of(rollout, last_value)),
        )
        learner, _ = lax.scan(gradient_step, (weights, moments), batches)
        return (learner, state), None

    weights_key, deal_key, updates_key = jax.random.split(key, 3)
    weights = initial_weights(weights_key)
    state = jax.vmap(env.init)(jax.random.split(deal_key, GAMES))
    first = (weights, optimizer.init(weights)), state
    ((weights, _), _), _ = lax.scan(update, first, jax.random.split(updates_key, updates))
    return weights


def main(steps: int = 1_000_000, seed: int = 0, out: Path = Path(WEIGHTS)) -> None:
    weights = train(jax.random.key(seed), max(steps // (GAMES * HORIZON), 1))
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
        rows = np.arange(1 << (count - 1).bit_length()) % count
        log_probs, _ = self.predict(self.weights, observations[rows], action_masks[rows] != 0)
        return np.asarray(log_probs)[:count].argmax(axis=1)


if __name__ == "__main__":
    typer.run(main)
