"""Agents with a memory, for tests that name them."""

import os

import numpy as np

from turnover_env import decode_observation


class Counter:
    """Counts its turns in each episode, plays by that count, and checks it against the round."""

    def __init__(self, seed=None, exits_at=None):
        self.turns, self.options, self.exits_at = {}, None, exits_at

    def start_games(self, games, options):
        self.turns.update(dict.fromkeys(games.tolist(), 0))
        self.options = options

    def act(self, observations, action_masks, games):
        cards = []
        for seen, mask, game in zip(observations, action_masks, games.tolist(), strict=True):
            view, legal = decode_observation(seen), np.flatnonzero(mask)
            own = sum(play.own for play in view.plays)
            assert self.turns[game] == own or (view.match and self.turns[game] > own)
            assert view.match == self.options.is_match
            if own == 1 and self.exits_at in view.hand:
                os._exit(3)
            cards.append(legal[self.turns[game] % len(legal)])
            self.turns[game] += 1
        return np.array(cards)


class Saved(Counter):
    def get_state(self, games):
        return {"turns": np.array([self.turns[game] for game in games.tolist()])}

    def set_state(self, games, state):
        self.turns.update(zip(games.tolist(), state["turns"].tolist(), strict=True))
