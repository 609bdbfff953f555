"""A batch step in torch, with fixed shapes, and without reading any value on the host.

Every game goes through every operation, and masks select the results to keep. So each function
compiles as one graph, and a step can be captured in a CUDA graph. The arrays of `Games` are
tensors here, which the functions change in place.
"""

import numpy as np
import torch
from torch import Tensor

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS, NO_CARD
from turnover_env.engine import dealing
from turnover_env.engine.games import Games
from turnover_env.observation import FLAGS
from turnover_env.options import GameOptions

# torch has no arithmetic on uint64. Sums and products of int64 have the same bits.
_GAMMA = int(dealing.GAMMA.view(np.int64))
_MULTIPLIERS = tuple(int(multiplier.view(np.int64)) for multiplier in dealing.MULTIPLIERS)
_CARD_BITS = int(dealing.CARD_BITS)
_SIGN_BIT = -(2**63)


def position(games: Games) -> rules.Position:
    """The rows of `fields` by name, as views (N,)."""
    return rules.Position(*games.fields.unbind())


def _bits(sets: Tensor) -> Tensor:
    """Sets of cards (...) as zeros and ones, int64 (..., 52)."""
    return (sets[..., None] >> torch.arange(CARDS, device=sets.device)) & 1


def is_legal(games: Games, cards: Tensor, variant: int) -> Tensor:
    """Whether each mover may play `cards` (N,), which may be any integers: bool (N,)."""
    bounded = cards.clamp(0, CARDS - 1)
    obeys_rules = ((rules.legal_cards(position(games), variant) >> bounded) & 1) != 0
    return obeys_rules & (cards == bounded)


def play(games: Games, cards: Tensor, where: Tensor, options: GameOptions) -> tuple[Tensor, ...]:
    """Play `cards` (N,) in the games of `where` (N,). An illegal card forfeits the episode.

    Returns a step's reward, done, round_done, tricks and score.
    """
    before = position(games)
    moving = where & (games.live != 0)
    playing = moving & is_legal(games, cards, options.setup.variant)
    cards = cards * playing  # the other games play card 0, and their results are dropped
    beneath = games.beneath.gather(1, cards[:, None])[:, 0].long()
    score0, score1 = games.score.unbind(1)
    outcome = step.step(before, score0, score1, cards, beneath, options.for_step)
    fields = torch.where(playing, torch.stack(outcome.position), games.fields)
    p = rules.Position(*fields.unbind())

    # The cards played and the cards turned by this step, in the order of `times`.
    events = torch.stack([p.played ^ before.played, rules.turned_cards(before, p)], dim=1)
    times = torch.where(_bits(events).flatten(1) != 0, p.count[:, None].byte(), games.times)

    tricks = torch.stack([p.tricks0, p.tricks1], dim=1)
    score = torch.stack([outcome.score0, outcome.score1], dim=1)
    score = torch.where(playing[:, None], score, games.score)
    forfeits = moving & ~playing
    penalty = step.forfeit(before, score0, score1, options.for_step)
    units = outcome.reward * playing + penalty * forfeits
    # This uses float64, as numpy does, so that a stake is rounded in the same way.
    payment = (units.double() * options.reward_unit).float()
    done = (playing & (outcome.done != 0)) | forfeits
    round_done = playing & (outcome.round_done != 0)

    games.fields.copy_(fields)
    games.times.copy_(times)
    games.score.copy_(score)
    reward = torch.stack([payment, 0 - payment], dim=1)
    return reward, done, round_done, tricks, score


def _unsigned_shift(x: Tensor, bits: int) -> Tensor:
    """`x >> bits` as for uint64. The mask undoes the sign extension of int64."""
    return (x >> bits) & ((1 << (64 - bits)) - 1)


def _mix(x: Tensor) -> Tensor:
    """SplitMix64's output function."""
    x = (x ^ _unsigned_shift(x, 30)) * _MULTIPLIERS[0]
    x = (x ^ _unsigned_shift(x, 27)) * _MULTIPLIERS[1]
    return x ^ _unsigned_shift(x, 31)


def draw(games: Games, cards: Tensor) -> tuple[Tensor, Tensor]:
    """Each stream's next order of the deck's `cards` (C,), as (N, C), and a first dealer (N,)."""
    state = _mix(games.keys + games.counts * _GAMMA)
    hashes = _mix(state[:, None] + (cards + 1) * _GAMMA)
    keys = (hashes & ~_CARD_BITS) | cards
    # With the sign bit flipped, int64 sorts as uint64 does.
    decks = (keys ^ _SIGN_BIT).sort(dim=1).values & _CARD_BITS
    return decks, _unsigned_shift(state, 63)


def deal(
    games: Games, cards: Tensor, round_done: Tensor, done: Tensor, piles: int, autoreset: bool
) -> None:
    """Deal again where a round or, with `autoreset`, an episode has ended. Both are bool (N,)."""
    if autoreset:
        games.score.mul_(~done[:, None])
        games.waiting.mul_(~done)
        dealt = round_done | done
    else:
        games.live.mul_(~done)
        dealt = round_done & ~done
    decks, first_dealers = draw(games, cards)
    games.counts.add_(dealt)
    if games.supplied.shape[1]:
        decks = _with_supplied_decks(games, decks, dealt)
    dealers = torch.where(done, first_dealers, 1 - position(games).dealer)
    opening, beneath = _lay_out(games, decks, dealers, piles)
    games.fields.copy_(torch.where(dealt, torch.stack(opening), games.fields))
    games.beneath.copy_(torch.where(dealt[:, None], beneath, games.beneath))
    games.times.mul_(~dealt[:, None])


def _with_supplied_decks(games: Games, decks: Tensor, dealt: Tensor) -> Tensor:
    """`decks` (N, C), in which each game that is `dealt` (N,) uses up a supplied deck if it can."""
    served = dealt & (games.waiting > 0)
    games.waiting.sub_(served.long())
    index = (games.waiting * served)[:, None, None].expand(-1, 1, decks.shape[1])
    return torch.where(served[:, None], games.supplied.gather(1, index)[:, 0], decks)


def _lay_out(
    games: Games, decks: Tensor, dealers: Tensor, piles: int
) -> tuple[rules.Position, Tensor]:
    """The first positions of `decks` (N, C), and `beneath` (N, 52), as in `dealing.lay_out`."""
    first_top, first_hand_card = 2 * piles, 4 * piles
    bits = 1 << decks
    opening = rules.opening(
        dealers,
        non_dealer_cards=bits[:, ::2].sum(1),
        hands=bits[:, first_hand_card:].sum(1),
        tops=bits[:, first_top:first_hand_card].sum(1),
    )
    beneath = torch.full_like(games.beneath, NO_CARD)
    beneath = beneath.scatter(1, decks[:, first_top:first_hand_card], decks[:, :first_top].char())
    return opening, beneath


def summarize(games: Games, seat: Tensor, options: GameOptions) -> tuple[Tensor, Tensor]:
    """What `seat` (N,) sees, in the compact form that `expand` takes.

    Returns:
        The nine sets of flags and the mover's legal cards, int64 (N, 10); and the scalars,
        float32 (N, 8).
    """
    p = position(games)
    setup = options.setup
    legal = rules.legal_cards(p, setup.variant) * games.live
    sets = *observation.flags(p, seat, games.live, setup.flags), legal
    # This uses float64, as numpy does, so that the scalars are rounded in the same way.
    score = games.score.gather(1, torch.stack([seat, 1 - seat], dim=1)).double()
    own, other = score.unbind(1)
    scalars = observation.scalars(p, seat.double(), own, other, games.target, setup.tricks)
    return torch.stack(sets, dim=1), torch.stack([each.float() for each in scalars], dim=1)


def expand(sets: Tensor, times: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor]:
    """Observations (N, D) and masks (N, 52), from `times` and what `summarize` gives.

    It is compiled separately. Otherwise the compiler would recompute the sets for every column.
    """
    flags = _bits(sets[:, :-1]).flatten(1)[:, :FLAGS].float()
    seen = torch.cat([flags, observation.time_of(times.float()), scalars], dim=1)
    return seen, _bits(sets[:, -1]).char()


def hidden_cards(games: Games, seat: Tensor, deck: int) -> Tensor:
    """What `seat` (N,) cannot see, int8 (N, 3, 52)."""
    sets = observation.hidden_sets(position(games), seat, deck)
    return _bits(torch.stack(sets, dim=1)).char()
