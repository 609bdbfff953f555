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
_GAMMA, _FIRST, _SECOND = np.array([dealing.GAMMA, *dealing.MULTIPLIERS]).view(np.int64).tolist()
_SIGN_BIT = -(2**63)


def position(s: Games) -> rules.Position:
    return rules.Position(*s.fields.unbind())


def _bits(sets: Tensor) -> Tensor:
    """Sets of cards (...) as zeros and ones, int64 (..., 52)."""
    return sets[..., None] >> torch.arange(CARDS, device=sets.device) & 1


def is_legal(s: Games, cards: Tensor, variant: int) -> Tensor:
    """Whether each mover may play `cards` (N,), which may be any integers: bool (N,)."""
    bounded = cards.clamp(0, CARDS - 1)
    return (rules.legal_cards(position(s), variant) >> bounded & 1 != 0) & (cards == bounded)


def play(s: Games, cards: Tensor, where: Tensor, options: GameOptions) -> tuple[Tensor, ...]:
    """Play `cards` (N,) in the games of `where` (N,). An illegal card forfeits the episode.

    Returns a step's reward, done, round_done, tricks and score.
    """
    before, moving = position(s), where & (s.live != 0)
    playing = moving & is_legal(s, cards, options.size.variant)
    cards = cards * playing
    beneath = s.beneath.gather(1, cards[:, None])[:, 0].long()
    score0, score1 = s.score.unbind(1)
    outcome = step.step(before, score0, score1, cards, beneath, options.for_step)
    fields = torch.where(playing, torch.stack(outcome.position), s.fields)
    p = rules.Position(*fields.unbind())

    # The cards played and the cards turned by this step, in the order of `times`.
    events = torch.stack([p.played ^ before.played, rules.turned_cards(before, p)], dim=1)
    times = torch.where(_bits(events).flatten(1) != 0, p.count[:, None].byte(), s.times)

    tricks = torch.stack([p.tricks0, p.tricks1], dim=1)
    score = torch.stack([outcome.score0, outcome.score1], dim=1)
    score = torch.where(playing[:, None], score, s.score)
    forfeits = moving & ~playing
    penalty = step.forfeit(before, score0, score1, options.for_step)
    units = outcome.reward * playing + penalty * forfeits
    # In float64, as in numpy, so that a stake is rounded in the same way.
    payment = (units.double() * options.reward_unit).float()
    done = (playing & (outcome.done != 0)) | forfeits
    round_done = playing & (outcome.round_done != 0)

    s.fields.copy_(fields)
    s.times.copy_(times)
    s.score.copy_(score)
    reward = torch.stack([payment, 0 - payment], dim=1)
    return reward, done, round_done, tricks, score


def _mix(x: Tensor) -> Tensor:
    """SplitMix64's output function. The masks undo the sign extension of each shift."""
    x = (x ^ x >> 30 & (1 << 34) - 1) * _FIRST
    x = (x ^ x >> 27 & (1 << 37) - 1) * _SECOND
    return x ^ x >> 31 & (1 << 33) - 1


def draw(s: Games, cards: Tensor) -> tuple[Tensor, Tensor]:
    """Each stream's next order of the deck's `cards` (C,), as (N, C), and a first dealer (N,)."""
    state = _mix(s.keys + s.counts * _GAMMA)
    keys = _mix(state[:, None] + (cards + 1) * _GAMMA) & -64 | cards
    # With the sign bit flipped, int64 sorts as uint64 does.
    return (keys ^ _SIGN_BIT).sort(dim=1).values & 63, state >> 63 & 1


def deal(
    s: Games, cards: Tensor, round_done: Tensor, done: Tensor, piles: int, autoreset: bool
) -> None:
    """Deal again where a round or, with `autoreset`, an episode has ended. Both are bool (N,)."""
    if autoreset:
        s.score.mul_(~done[:, None])
        s.waiting.mul_(~done)
        dealt = round_done | done
    else:
        s.live.mul_(~done)
        dealt = round_done & ~done
    decks, drawn = draw(s, cards)
    s.counts.add_(dealt)
    if s.supplied.shape[1]:
        served = dealt & (s.waiting > 0)
        s.waiting.sub_(served.long())
        place = (s.waiting * served)[:, None, None].expand(-1, 1, len(cards))
        decks = torch.where(served[:, None], s.supplied.gather(1, place)[:, 0], decks)

    bits, tops = 1 << decks, slice(2 * piles, 4 * piles)
    dealer = torch.where(done, drawn, 1 - position(s).dealer)
    sets = bits[:, ::2].sum(1), bits[:, tops.stop :].sum(1), bits[:, tops].sum(1)
    beneath = torch.full_like(s.beneath, NO_CARD)
    beneath = beneath.scatter(1, decks[:, tops], decks[:, : tops.start].char())
    s.fields.copy_(torch.where(dealt, torch.stack(rules.opening(dealer, *sets)), s.fields))
    s.beneath.copy_(torch.where(dealt[:, None], beneath, s.beneath))
    s.times.mul_(~dealt[:, None])


def summarize(s: Games, seat: Tensor, options: GameOptions) -> tuple[Tensor, Tensor]:
    """What `seat` (N,) sees: nine sets of flags, then the mover's legal cards, as int64 (N, 10);
    and the scalars, float32 (N, 8).
    """
    p, size = position(s), options.size
    legal = rules.legal_cards(p, size.variant) * s.live
    sets = *observation.flags(p, seat, s.live, size.flags), legal
    # In float64, as in numpy, so that the scalars are rounded in the same way.
    score = s.score.gather(1, torch.stack([seat, 1 - seat], dim=1)).double()
    own, other = score.unbind(1)
    scalars = observation.scalars(p, seat.double(), own, other, s.target, size.tricks)
    return torch.stack(sets, dim=1), torch.stack([each.float() for each in scalars], dim=1)


def expand(sets: Tensor, times: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor]:
    """Observations (N, D) and masks (N, 52), from `times` and what `summarize` gives.

    It is compiled separately. Otherwise the compiler would recompute the sets for every column.
    """
    flags = _bits(sets[:, :-1]).flatten(1)[:, :FLAGS].float()
    seen = torch.cat([flags, observation.time_of(times.float()), scalars], dim=1)
    return seen, _bits(sets[:, -1]).char()


def hidden_cards(s: Games, seat: Tensor, deck: int) -> Tensor:
    """What `seat` (N,) cannot see, int8 (N, 3, 52)."""
    return _bits(torch.stack(observation.hidden_sets(position(s), seat, deck), dim=1)).char()
