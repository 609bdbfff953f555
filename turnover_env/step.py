"""One step of an episode: a card is played, and then the scores, rewards and endings follow.

Every environment calls these functions. Like `rules`, they use only integer operators and branch
only on the options, so they run unchanged on plain ints and in numpy, numba, torch and JAX.
Rewards are whole numbers. The caller multiplies them by `GameOptions.reward_unit`.
"""

from typing import NamedTuple

from turnover_env import rules
from turnover_env.cards import Ints

REWARDS = "win", "tricks", "stake"
WIN, TRICKS, STAKE = range(len(REWARDS))


class StepOptions(NamedTuple):
    """What a step reads of `GameOptions`, as plain ints, which every compiler accepts."""

    variant: int
    length: int  # the tricks in a round that is played to the last card
    target: int  # the points that end a match, or 0 if an episode is one round
    reward: int  # WIN, TRICKS or STAKE


class Outcome(NamedTuple):
    """The result of a legal card, before any new deal."""

    position: rules.Position
    score0: Ints  # seat 0's points from finished rounds
    score1: Ints
    reward: Ints  # to seat 0; seat 1 gets the negative
    round_done: Ints  # 1 if the card ended a round, else 0
    done: Ints  # 1 if the card ended the episode, else 0


def step(
    p: rules.Position, score0: Ints, score1: Ints, card: Ints, beneath: Ints, options: StepOptions
) -> Outcome:
    """Play a legal `card` that lay on the card `beneath`, or on NO_CARD."""
    after = rules.play(p, card, beneath, options.variant)
    round_done = rules.round_over(after.tricks0, after.tricks1, options.length) * 1
    score0 = score0 + after.tricks0 * round_done
    score1 = score1 + after.tricks1 * round_done
    done = round_done * ends_episode(score0, score1, options)
    if options.reward == TRICKS:
        reward = (after.tricks0 - p.tricks0) - (after.tricks1 - p.tricks1)
    elif options.reward == STAKE:
        reward = round_done * sign(after.tricks0 - after.tricks1)
    elif options.target:
        reward = done * sign(score0 - score1)
    else:
        reward = done * sign(after.tricks0 - after.tricks1)
    return Outcome(after, score0, score1, reward, round_done, done)


def forfeit(p: rules.Position, score0: Ints, score1: Ints, options: StepOptions) -> Ints:
    """Seat 0's reward when the mover plays an illegal card, which ends the episode."""
    tricks, other_tricks = own_first(p.tricks0, p.tricks1, p.mover)
    score, other_score = own_first(score0, score1, p.mover)
    return forfeit_reward(tricks, other_tricks, score, other_score, options) * (1 - 2 * p.mover)


def forfeit_reward(
    tricks: Ints, other_tricks: Ints, score: Ints, other_score: Ints, options: StepOptions
) -> Ints:
    """A player's reward for an illegal card: that of losing every remaining trick."""
    if options.reward == WIN:
        return tricks * 0 - 1
    to_win = rules.majority(options.length)
    other_final = tricks_after_forfeit(tricks, options.length)
    other_score = other_score + other_final
    goes_on = 1 - ends_episode(score + tricks, other_score, options)
    rounds_to_target = (points_needed(other_score, options.target) + to_win - 1) // to_win
    # A tie at or past the target needs no points, but still one more round.
    later_rounds = goes_on * at_least(1, rounds_to_target)
    if options.reward == STAKE:
        return sign(tricks - other_final) - later_rounds
    return other_tricks - other_final - later_rounds * to_win


def tricks_after_forfeit(offenders_tricks: Ints, length: int) -> Ints:
    """The tricks with which the other player ends a round by taking all that remain."""
    return -at_least(-rules.majority(length), offenders_tricks - length)


def ends_episode(score0: Ints, score1: Ints, options: StepOptions) -> Ints:
    """1 if a round that leaves these scores is the episode's last, else 0."""
    if options.target:
        return rules.match_over(score0, score1, options.target) * 1
    return score0 * 0 + 1


def points_needed(score: Ints, target: Ints) -> Ints:
    """The points that `score` lacks to reach `target`, or 0 once it is there."""
    return at_least(0, target - score)


def own_first(of_seat0: Ints, of_seat1: Ints, seat: Ints) -> tuple[Ints, Ints]:
    """The two seats' values, with that of `seat` first."""
    swap = (of_seat1 - of_seat0) * seat
    return of_seat0 + swap, of_seat1 - swap


def sign(x: Ints) -> Ints:
    """-1, 0 or 1."""
    return (x > 0) * 1 - (x < 0) * 1


def at_least(low: int, x: Ints) -> Ints:
    """The larger of `low` and `x`."""
    return x + (low - x) * (x < low)
