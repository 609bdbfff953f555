"""Importing this registers one round of the game with OpenSpiel, as `turnover_bridge`.

Player 0 leads and player 1 deals. The deal is a chance node for each card, in deck order.
"""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import rules
from turnover_env.cards import CARDS, card_name, card_names, has_card, members
from turnover_env.engine import dealing, inputs
from turnover_env.engine.game import Game
from turnover_env.errors import InputError, integer, missing_extra, one_of
from turnover_env.observation import OBSERVATION_SIZE
from turnover_env.options import STANDARD_SETUP, GameOptions, Setup
from turnover_env.view import decode_observation, setup_of

try:
    import pyspiel
except ImportError as error:
    raise missing_extra("openspiel", error) from error

__all__ = ["state_from_observation"]

_DEALER = 1
_DEFAULTS = {"reward": "win", **asdict(STANDARD_SETUP)}
_TYPE = pyspiel.GameType(
    short_name="turnover_bridge",
    long_name="Turnover Bridge",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=2,
    min_num_players=2,
    provides_information_state_string=True,
    provides_information_state_tensor=True,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_DEFAULTS,
)


class TurnoverGame(pyspiel.Game):
    """One round as an OpenSpiel game. Its parameters are `reward`, the sizes and the rules."""

    def __init__(self, parameters: dict[str, Any] | None = None) -> None:
        given: dict[str, Any] = {**_DEFAULTS, **(parameters or {})}
        one_of("reward", given["reward"], ("win", "tricks"))
        self.options = GameOptions(episode="round", **given)
        setup = self.options.setup
        largest_return = 1 if self.options.reward == "win" else rules.majority(setup.tricks)
        info = pyspiel.GameInfo(
            num_distinct_actions=CARDS,
            max_chance_outcomes=CARDS,
            num_players=2,
            min_utility=-largest_return,
            max_utility=largest_return,
            utility_sum=0.0,
            max_game_length=len(setup.cards),
        )
        super().__init__(_TYPE, info, parameters or {})

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return TurnoverGame, (self.get_parameters(),)

    def max_chance_nodes_in_history(self) -> int:
        return len(self.options.setup.cards)

    def new_initial_state(self) -> "TurnoverState":
        return TurnoverState(self)

    def make_py_observer(self, kind: Any = None, parameters: Any = None) -> "_Observer":
        """The observation has perfect recall, so it serves as the information state too."""
        wants_another = kind is not None and (
            not kind.public_info or kind.private_info != pyspiel.PrivateInfoType.SINGLE_PLAYER
        )
        if wants_another or parameters:
            raise InputError("turnover_bridge has one observer: all that one player has seen")
        return _Observer()


class TurnoverState(pyspiel.State):
    """A state of the round. It has few attributes, since OpenSpiel copies them for each child."""

    def __init__(self, game: TurnoverGame) -> None:
        super().__init__(game)
        self._undealt = game.options.setup.deck  # the set of cards still to be dealt
        # These three hold a card in each byte, since bytes are cheap to copy.
        self._deck = b""  # in the order of dealing
        self._beneath = b""  # the card dealt under each card, or NO_CARD
        self._cards = b""  # in the order of play
        self._fields: tuple[int, ...] = ()  # the position, once the deal is complete
        self._over = False
        self._variant = game.options.setup.variant

    def current_player(self) -> int:
        if self._undealt:
            return pyspiel.PlayerId.CHANCE
        return pyspiel.PlayerId.TERMINAL if self._over else self._position.mover

    def chance_outcomes(self) -> list[tuple[int, float]]:
        cards = members(self._undealt)
        return [(card, 1 / len(cards)) for card in cards]

    def _legal_actions(self, player: int) -> list[int]:
        return members(rules.legal_cards(self._position, self._variant))

    def _apply_action(self, action: int) -> None:
        card = integer("a card", action, 0, CARDS - 1)
        setup = self.get_game().options.setup
        if self._undealt:
            self._deal(card, setup)
            return
        if self._over:
            raise InputError("the round is over")
        p = self._position
        if not has_card(rules.legal_cards(p, self._variant), card):
            raise InputError(inputs.broken_rule(p, card, self._variant))
        p = rules.play(p, card, self._beneath[card], self._variant)
        self._fields = tuple(p)
        self._cards += bytes([card])
        self._over = rules.round_over(p.tricks0, p.tricks1, setup.tricks)

    def _action_to_string(self, player: int, action: int) -> str:
        return card_name(action)

    def is_terminal(self) -> bool:
        return self._over

    def returns(self) -> list[float]:
        margin = self._position.tricks0 - self._position.tricks1 if self._over else 0
        paid = float(np.sign(margin) if self.get_game().options.reward == "win" else margin)
        return [paid, 0.0 - paid]

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "TurnoverState":
        """A random state that looks the same to `player`. `sampler` returns floats in [0, 1)."""
        if self._undealt:
            return self.clone()
        return state_from_observation(self.get_game(), self.seen_by(player), sampler)

    def seen_by(self, player: int) -> np.ndarray:
        """The env's observation, float32 (D,). Nothing is seen until the deal is complete."""
        if self._undealt:
            return np.zeros(OBSERVATION_SIZE, np.float32)
        game = Game(self.get_game().options)
        game.reset(0, {"dealer": _DEALER, "decks": [list(self._deck)]})
        for card in self._cards:
            game.play(card)
        return game.observe(player)

    def text_seen_by(self, player: int) -> str:
        """The content of `seen_by` as text. It replays nothing, as solvers call it very often."""
        if self._undealt:
            return f"player {player}, dealing"
        p = self._position
        seen = p.playable | p.played
        # A card from a hand gets a `*`. One from a row is followed by the card turned under it.
        plays = []
        for card in self._cards:
            text = card_name(card)
            if has_card(p.hands, card):
                text += "*"
            elif has_card(seen, self._beneath[card]):
                text += f"/{card_name(self._beneath[card])}"
            plays.append(text)
        own = rules.dealt_to(p, player)
        in_rows = p.playable & ~p.hands
        hand = members(p.playable & p.hands & own)
        row = members(in_rows & own)
        opposite = members(in_rows & ~own)
        return (
            f"player {player}, hand {_names(hand)}, row {_names(row)}, "
            f"opposite {_names(opposite)}, played {' '.join(plays) or '-'}"
        )

    def __str__(self) -> str:
        return f"deck {_names(self._deck)}, played {_names(self._cards)}"

    @property
    def _position(self) -> rules.Position:
        return rules.Position(*self._fields)

    def _deal(self, card: int, setup: Setup) -> None:
        if not has_card(self._undealt, card):
            raise InputError(f"{card_name(card)} is not among the cards still to be dealt")
        self._undealt ^= 1 << card
        self._deck += bytes([card])
        if not self._undealt:
            p, beneath = dealing.lay_out_one(list(self._deck), _DEALER, setup)
            self._fields = tuple(p)
            self._beneath = bytes(beneath)


class _Observer:
    """OpenSpiel's interface to what one player has seen, as a tensor and as text."""

    def __init__(self) -> None:
        self.tensor = np.zeros(OBSERVATION_SIZE, np.float32)
        self.dict = {"observation": self.tensor}

    def set_from(self, state: TurnoverState, player: int) -> None:
        self.tensor[:] = state.seen_by(player)

    def string_from(self, state: TurnoverState, player: int) -> str:
        return state.text_seen_by(player)


def _names(cards: Iterable[int]) -> str:
    return card_names(cards) or "-"


def state_from_observation(
    game: TurnoverGame, observation: ArrayLike, sampler: Callable[[], float]
) -> TurnoverState:
    """A uniformly random state in which one player has the given observation.

    Args:
        game: A `turnover_bridge` game from `pyspiel.load_game`.
        observation: float32 (D,). The observer is player 1 if it dealt, and otherwise player 0.
        sampler: Returns a random float in [0, 1), which seeds the choice of the hidden cards.

    Raises:
        ValueError: The observation has a wrong shape, or is from a game of another size or rules.
    """
    view = decode_observation(observation)
    setup = setup_of(observation)
    if setup != game.options.setup:
        raise InputError(f"the observation is of a game of {setup}, not {game.options.setup}")
    # Imported here, since it loads numba.
    from turnover_env.engine.sampling import ANY_HAND, sample_worlds

    rng = np.random.default_rng(int(sampler() * 2**53))
    world = sample_worlds(np.array([observation], np.float32), np.array([[ANY_HAND]]), rng)
    position = rules.Position(*world.fields[:, 0].tolist())
    state = game.new_initial_state()
    for card in _deck_of(position, world.beneath[0]):
        state.apply_action(card)
    for play in view.plays:
        state.apply_action(play.card)
    return state


def _deck_of(p: rules.Position, beneath: np.ndarray) -> list[int]:
    """A deck that deals the round of `p`, where `beneath` (52,) is the card under each card."""
    by_player = []
    for seat in 1 - p.dealer, p.dealer:
        own = rules.dealt_to(p, seat)
        tops = members(p.tops & own)
        by_player.append([*beneath[tops], *tops, *members(p.hands & own)])
    # The cards go to the two players in turn, and the first goes to the non-dealer.
    return np.transpose(by_player).ravel().tolist()


pyspiel.register_game(_TYPE, TurnoverGame)
