"""Two seated players, and the games that they play on paired deals."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, islice
from typing import cast

import numpy as np

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.seat import Seat
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.faults import Chooser, StrictSeat
from turnover_agents.evaluation.lineups import Lineup, lineup_of, pinned
from turnover_agents.evaluation.results import Result, game_dtype, summarize
from turnover_agents.loading import Player, name_of, take_seat
from turnover_agents.parallel.pieces import can_run_in_worker, deals_in_a_piece
from turnover_agents.parallel.workers import Jobs, Report, one_torch_thread, workers_for
from turnover_agents.text.text_agent import name_opponent, reply_totals
from turnover_env import BatchEnv, BatchStep, Record, rules
from turnover_env.engine.dealing import derive_seed, spread_seed
from turnover_env.records.record import seeded_record

# Called with the index of a deal, the first agent's seat, and the record of the game.
OnGame = Callable[[int, int, Record], object]
# A piece's games, GAME (deals, 2), and the arguments of each call of `OnGame`.
_Outcome = tuple[np.ndarray, list[tuple[int, int, Record]]]


def agent_seed(stream: int, *labels: int) -> int:
    """A one-way hash of `stream`, in 32 bits, which every library accepts as a seed."""
    return derive_seed("agent", stream, *labels) % 2**32


def record_label(player: Player) -> tuple[str, str]:
    """The name and the checksum that a game record gives a `pinned` player."""
    if isinstance(player, AgentRecord):
        return player.lasting_name, player.short_checksum
    return name_of(player), ""


def choose_cards(
    step: BatchStep, live: np.ndarray, slots: np.ndarray, choosers: Sequence[Chooser]
) -> np.ndarray:
    """The next card (N,) in each game where `live` (N,) is true. `choosers` is indexed by seat."""
    cards = np.zeros(len(live), np.int64)
    for seat, chooser in enumerate(choosers):
        turn = live & (step.player == seat)
        if turn.any():
            cards[turn] = chooser.act(step.observation[turn], step.action_mask[turn], slots[turn])
    return cards


class Pairing:
    """Two players, seated for the paired deals of `stream`.

    `make_chooser(player, seed, index, seat)` seats player 0 or 1 for the games in which player 0
    has that `seat`. By default any fault but a forfeit is an error. The games begin at
    `first_deal`, which also decides the agents' seeds.

    Games are returned as GAME (deals, 2): each deal with player 0 in seat 0, and then in seat 1.
    """

    def __init__(
        self,
        agent: Player,
        opponent: Player,
        conditions: Conditions,
        stream: int,
        make_chooser: Callable[[Player, int, int, int], Chooser] | None = None,
        first_deal: int = 0,
    ) -> None:
        self._conditions = conditions
        self._stream = stream
        self._next_deal = first_deal
        # The weights are fixed first, so that both seats get the same ones from a run in progress.
        self._players = pinned(agent, conditions.game), pinned(opponent, conditions.game)
        self._labels = [record_label(player) for player in self._players]
        make_chooser = make_chooser or self._strict_seat
        piece_label = [first_deal] if first_deal else []
        # Each seat gets its own instances, so that an agent cannot remember a deal from the other.
        self._seatings = [
            [
                make_chooser(player, agent_seed(stream, seat, index, *piece_label), index, seat)
                for index, player in enumerate(self._players)
            ]
            for seat in (0, 1)
        ]
        for seating in self._seatings:
            first, second = map(_agent_of, seating)
            name_opponent(first, second, name_of(opponent))
            name_opponent(second, first, name_of(agent))

    def play(
        self,
        counts: Sequence[int],
        batch_size: int,
        jobs: Jobs,
        progress: Callable[[int], object] | None = None,
        on_game: OnGame | None = None,
    ) -> Generator[np.ndarray, None, None]:
        """For each of `counts`, play that many more deals, and yield GAME (count, 2).

        If both players allow it, the deals are cut into pieces that other processes can play.
        """
        players = cast(tuple[AgentRecord, AgentRecord], self._players)
        with workers_for(jobs) as workers:
            agents = [_agent_of(chooser) for chooser in self._seatings[0]]
            if not all(map(can_run_in_worker, players, agents)):
                for deals in counts:
                    yield self.play_next(deals, batch_size, progress, on_game)
                return
            piece_deals = deals_in_a_piece(players, self._conditions.game)
            pieces_by_count = cut_into_pieces(counts, piece_deals)
            pieces = list(chain.from_iterable(pieces_by_count))
            if len(pieces) == 1:  # these seats are already loaded with the first piece's seeds
                with one_torch_thread():
                    games = self.play_next(counts[0], batch_size, progress, on_game)
                yield games
                return
            wants_records = on_game is not None
            play_piece = partial(
                _play_piece, players, self._conditions, self._stream, batch_size, wants_records
            )
            with closing(workers.map(play_piece, pieces, progress)) as outcomes:
                for own_pieces in pieces_by_count:
                    yield _join_pieces(islice(outcomes, len(own_pieces)), on_game)

    def play_next(
        self,
        deals: int,
        batch_size: int,
        progress: Callable[[int], object] | None = None,
        on_game: OnGame | None = None,
    ) -> np.ndarray:
        """Play the next `deals` with these seats: GAME (deals, 2), for the first player."""
        sizes = (min(batch_size, deals - done) for done in range(0, deals, batch_size))
        return np.concatenate([self._play_batch(size, progress, on_game) for size in sizes])

    def result(self, games: np.ndarray) -> Result:
        """The result of the `games`, GAME (deals, 2), that it has played."""
        return summarize(games, self._lineup(0), self._lineup(1), self._conditions)

    def _lineup(self, index: int) -> Lineup:
        """The lineup of player 0 or 1, with a language model's replies from both seats."""
        lineup = lineup_of(self._players[index], self._conditions.game)
        instances = [_agent_of(seating[index]) for seating in self._seatings]
        return lineup._replace(replies=reply_totals(*instances))

    def _play_batch(
        self, deals: int, progress: Callable[[int], object] | None, on_game: OnGame | None
    ) -> np.ndarray:
        start = self._next_deal
        self._next_deal += deals
        games = np.zeros((deals, 2), game_dtype(self._conditions))
        games["deal"] = np.arange(start, start + deals)[:, None]
        games["seat"] = 0, 1
        seeds = spread_seed(self._stream, start, start + deals)
        for seat, choosers in enumerate(self._seatings):
            # The slots are shuffled, so that an agent cannot match up the two games of a deal.
            rng = np.random.default_rng(derive_seed("slots", self._stream, seat, start))
            slots = rng.permutation(deals)
            rows = games[:, seat]
            moves = _play_episodes(rows, seeds, slots, choosers, seat, self._conditions, progress)
            if on_game is None:
                continue
            for game in range(deals):
                record = self._record(rows[game], int(seeds[game]), moves[:, :, game])
                on_game(start + game, seat, record)
        return games

    def _strict_seat(self, player: Player, seed: int, index: int, seat: int) -> Chooser:
        return take_seat(player, self._conditions.game, seed, StrictSeat)

    def _record(self, row: np.void, seed: int, moves: np.ndarray) -> Record:
        """The record of one game, from its GAME row and its `moves` (T, 2)."""
        was_played = moves[:, 0] >= 0
        cards, ends_round = moves[was_played].T
        rounds = [part.tolist() for part in np.split(cards, np.flatnonzero(ends_round) + 1)]
        if not (row["fault"] or row["opponent_fault"]):
            rounds.pop()  # the part after the last round's end, which only a forfeit keeps
        seat = int(row["seat"])
        game = self._conditions.game
        names, checksums = zip(self._labels[seat], self._labels[1 - seat], strict=True)
        return seeded_record(
            seed,
            rounds,
            game.setup,
            episode=game.episode,
            target=game.target,
            stake=self._conditions.stake,
            starting_scores=self._conditions.scores,
            players=names,
            checksums=checksums,
        )


def cut_into_pieces(counts: Iterable[int], size: int) -> list[list[range]]:
    """For each of `counts` further deals, their numbers in ranges of at most `size`."""
    batches = []
    start = 0
    for deals in counts:
        stop = start + deals
        firsts = range(start, stop, size)
        batches.append([range(first, min(first + size, stop)) for first in firsts])
        start = stop
    return batches


def _play_piece(
    players: tuple[AgentRecord, AgentRecord],
    conditions: Conditions,
    stream: int,
    batch_size: int,
    wants_records: bool,
    deals: range,
    report: Report,
) -> _Outcome:
    """Seat the players anew and play `deals`. This may run in another process."""
    records: list[tuple[int, int, Record]] = []

    def keep(deal: int, seat: int, record: Record) -> None:
        records.append((deal, seat, record))

    pairing = Pairing(*players, conditions, stream, first_deal=deals.start)
    games = pairing.play_next(len(deals), batch_size, report, keep if wants_records else None)
    return games, records


def _join_pieces(outcomes: Iterable[_Outcome], on_game: OnGame | None) -> np.ndarray:
    """The games of some pieces in one array. Their records go to `on_game`."""
    parts = []
    for games, records in outcomes:
        parts.append(games)
        if on_game:
            for deal, seat, record in records:
                on_game(deal, seat, record)
    return np.concatenate(parts)


def _agent_of(chooser: Chooser) -> object:
    """The chooser's agent, or None if that is in another process."""
    return chooser.agent if isinstance(chooser, Seat) else None


def _play_episodes(
    rows: np.ndarray,
    seeds: np.ndarray,
    slots: np.ndarray,
    choosers: list[Chooser],
    seat: int,
    conditions: Conditions,
    progress: Callable[[int], object] | None,
) -> np.ndarray:
    """Play one episode per seed, with the first player in `seat`, and fill in `rows` (N,).

    Returns, for each of T steps, each game's card and whether that ended a round: int8 (T, 2, N).
    The card is negative where none was played.
    """
    # `_score_forfeit` reads the tricks that a forfeit costs from this reward.
    options = replace(conditions.game, reward="tricks", illegal="forfeit")
    env = BatchEnv(len(rows), autoreset=False, **asdict(options))
    step = env.reset(seed=seeds, options={"scores": conditions.scores})
    rows["dealer"] = 1 - step.player
    live = np.ones(len(rows), bool)
    pots = np.zeros(len(rows), np.int64)
    moves = []
    for chooser in choosers:
        chooser.start(slots, conditions.game)
    choosers_by_seat = choosers[::-1] if seat else choosers
    while live.any():
        cards = choose_cards(step, live, slots, choosers_by_seat)
        played = np.where(live, cards, -1)
        faulty_games = np.flatnonzero(cards < 0)
        faults = -cards[faulty_games]
        # An illegal card makes the env end those games as forfeits.
        cards[faulty_games] = step.action_mask[faulty_games].argmin(axis=1)
        old_lead = step.score[:, seat] - step.score[:, 1 - seat]
        step = env.step(cards)
        lead = step.score[:, seat] - step.score[:, 1 - seat]
        moves.append(np.array([played, step.round_done], np.int8))
        rows["rounds"] += step.round_done
        pots += np.sign(lead - old_lead)  # the scores change only when a round ends
        played_out = step.done & step.round_done
        tricks = step.score[played_out] - conditions.scores
        rows["tricks"][played_out] = tricks[:, seat]
        rows["opponent_tricks"][played_out] = tricks[:, 1 - seat]
        rows["outcome"][played_out] = np.sign(lead[played_out])
        for game, fault in zip(faulty_games.tolist(), faults, strict=True):
            pots[game] += _score_forfeit(rows[game], step, game, seat, fault, conditions)
        live &= ~step.done
        if progress:
            progress(int(step.done.sum()))
    if conditions.stake is not None:
        rows["pots"] = pots
    return np.stack(moves)


def _score_forfeit(
    row: np.void, step: BatchStep, game: int, seat: int, fault: int, conditions: Conditions
) -> int:
    """Fill in the row of a forfeited game. The offender loses it and every remaining trick.

    Returns the pots that this wins for the player in `seat`, or loses if negative.
    """
    offender = int(step.reward[game].argmin())
    winner = 1 - offender
    conceded = int(-step.reward[game, offender])
    tricks = step.score[game] + step.tricks[game] - conditions.scores
    tricks[winner] += conceded
    row["tricks"] = tricks[seat]
    row["opponent_tricks"] = tricks[1 - seat]
    # The conceded tricks finish the current round, and in a match they may fill further rounds.
    tricks_to_win = rules.majority(conditions.game.setup.tricks)
    conceded_rounds = math.ceil(int(step.tricks[game, winner] + conceded) / tricks_to_win)
    row["rounds"] += conceded_rounds
    outcome = -1 if offender == seat else 1
    row["outcome"] = outcome
    row["fault" if offender == seat else "opponent_fault"] = fault
    return outcome * conceded_rounds
