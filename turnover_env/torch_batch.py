"""Many games at once, in torch tensors on a CPU or a GPU."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from turnover_env import observation
from turnover_env.batch import BatchStep
from turnover_env.devices import checked_device
from turnover_env.engine import episodes, inputs
from turnover_env.engine import torch_kernels as kernels
from turnover_env.engine.episodes import Seeds
from turnover_env.engine.games import COMPILED_FROM, PER_GAME
from turnover_env.errors import InputError
from turnover_env.options import GameOptions, shows_game_options


@cache
def _compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(kernel, dynamic=False)


def _on_host(value: Any) -> Any:
    """A tensor as a numpy array, and any other value as it is."""
    return value.cpu().numpy() if isinstance(value, Tensor) else value


class TorchBatchEnv:
    """The games of a `BatchEnv` with the same options and seeds, as tensors on a device.

    With `illegal="forfeit"`, a step never waits for the device, and a number that is no card
    forfeits too. `reset`, `snapshot` and `restore` copy the state through the host. Every method
    but `reset` and `restore` raises RuntimeError until one of those two has been called.

    Args:
        num_games: N, from 1 to 2**20.
        device: A torch device, such as "cpu" or "cuda:0".
        autoreset: As in `BatchEnv`.
        compiled: Whether to step through `torch.compile`, which gives the same results. By default,
            batches of at least 4,096 games on a GPU do.
        **options: The fields of `turnover_env.GameOptions`.

    Raises:
        ValueError: An argument is outside its limits, or the device does not exist.
    """

    @shows_game_options
    def __init__(
        self,
        num_games: int,
        *,
        device: str | torch.device = "cpu",
        autoreset: bool = True,
        compiled: bool | None = None,
        **options: Any,
    ) -> None:
        self.options = GameOptions(**options)
        setup = self.options.setup
        # A numpy copy of the games, which resets and snapshots work on. Steps do not update it.
        self._host = episodes.new_games(num_games, self.options, compiled=False)
        self.num_games = len(self._host)
        self.device = checked_device(device)
        if self.device.type == "mps":
            raise InputError("TorchBatchEnv computes in float64, which mps lacks: use cpu or cuda")
        self._autoreset = autoreset
        is_large = self.device.type == "cuda" and self.num_games >= COMPILED_FROM
        self._compiled = is_large if compiled is None else compiled
        self._cards = torch.tensor(setup.cards, device=self.device)
        self._everywhere = torch.ones(self.num_games, dtype=torch.bool, device=self.device)
        self._games = replace(self._host, **self._uploaded_arrays())
        # Computed now, since the compiler cannot trace a cached property's first use.
        _ = setup.deck, setup.flags, setup.tricks, setup.variant, self.options.for_step

    def reset(
        self,
        seed: Seeds = None,
        options: Mapping[str, Any] | None = None,
        *,
        where: ArrayLike | None = None,
    ) -> BatchStep[Tensor]:
        """Start new episodes, as `BatchEnv.reset` does. The arguments may be tensors."""
        if isinstance(options, Mapping):
            options = {key: _on_host(value) for key, value in options.items()}
        self._copy_to_host()
        episodes.reset(self._host, self.options, _on_host(seed), options, _on_host(where))
        self._copy_to_device()
        return self.current()

    def step(self, actions: ArrayLike, *, where: ArrayLike | None = None) -> BatchStep[Tensor]:
        """Play one card in each game.

        Args:
            actions: Integers (N,), as a tensor or an array: a card for each mover.
            where: bool (N,): the games that play. By default, all.

        Returns:
            The rewards for these cards, and what the next movers see, as tensors on the device.

        Raises:
            ValueError: An argument has a wrong shape or type, or an action is no legal card and
                `illegal` is "raise". No game is changed then.
        """
        episodes.require_started(self._host)
        cards = self._per_game("actions", actions, torch.int64)
        moving = self._everywhere if where is None else self._per_game("where", where, torch.bool)
        if self.options.illegal == "raise":
            self._require_legal(cards, moving)
        games = self._games
        played = self._run(kernels.play, games, cards, moving, self.options)
        reward, done, round_done, tricks, score = played
        piles = self.options.setup.piles
        self._run(kernels.deal, games, self._cards, round_done, done, piles, self._autoreset)
        return self._make_step(reward, done, round_done, tricks, score)

    def current(self) -> BatchStep[Tensor]:
        """The current state of the games, as a step with no rewards."""
        episodes.require_started(self._host)
        p = kernels.position(self._games)
        return self._make_step(
            reward=torch.zeros_like(self._games.score, dtype=torch.float32),
            done=torch.zeros_like(self._everywhere),
            round_done=torch.zeros_like(self._everywhere),
            tricks=torch.stack([p.tricks0, p.tricks1], dim=1),
            score=self._games.score.clone(),
        )

    def observe(self, seat: ArrayLike) -> Tensor:
        """What `seat` sees, float32 (N, D), as in `BatchEnv.observe`."""
        episodes.require_started(self._host)
        seats = inputs.seats(_on_host(seat), self.num_games)
        seen, _ = self._observe(self._upload(seats))
        return seen

    def state(self) -> Tensor:
        """The full state of each game, with the hidden cards, as float32 (N, S)."""
        episodes.require_started(self._host)
        seat = torch.zeros_like(self._games.live)
        piles = observation.encode_piles(self._games.beneath.double())
        parts = self._observe(seat)[0], self._hidden_from(seat).flatten(1), piles
        return torch.cat([part.float() for part in parts], dim=1)

    def hidden_cards(self) -> Tensor:
        """What each mover cannot see, int8 (N, 3, 52), as in `BatchEnv.hidden_cards`."""
        episodes.require_started(self._host)
        return self._hidden_from(self._movers())

    def snapshot(self) -> dict[str, np.ndarray]:
        """A copy of the state, as numpy arrays that `BatchEnv` can restore too."""
        self._copy_to_host()
        return episodes.snapshot(self._host, self.options)

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> BatchStep[Tensor]:
        """Return to a snapshot of either batch env, as `BatchEnv.restore` does."""
        episodes.restore(self._host, self.options, snapshot, autoreset=self._autoreset)
        self._copy_to_device()
        return self.current()

    @torch.no_grad()
    def _run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        return (_compiled(kernel) if self._compiled else kernel)(*arguments)

    def _require_legal(self, cards: Tensor, moving: Tensor) -> None:
        """Raise InputError if `cards` (N,) has an illegal card for a game that is `moving` (N,)."""
        games = self._games
        variant = self.options.setup.variant
        is_legal = self._run(kernels.is_legal, games, cards, variant)
        offending = moving & (games.live != 0) & ~is_legal
        if offending.any():
            game = int(offending.nonzero()[0])
            inputs.refuse_card(game, games.fields[:, game].tolist(), int(cards[game]), variant)

    def _per_game(self, name: str, value: ArrayLike, dtype: torch.dtype) -> Tensor:
        """`value` as a tensor (N,) on the device. Only its shape and dtype are checked."""
        n = self.num_games
        is_mask = dtype == torch.bool
        if not isinstance(value, Tensor):
            array = inputs.per_game(name, value, n, "b" if is_mask else "iu")
            return self._upload(array).to(dtype)
        if value.is_floating_point() or (value.dtype == torch.bool) != is_mask:
            wanted = "booleans" if is_mask else "integers"
            raise InputError(f"{name} must hold {wanted}, not {value.dtype}")
        if value.shape != (n,):
            raise InputError(f"{name} must have shape ({n},), not {tuple(value.shape)}")
        return value.to(self.device, dtype)

    def _host_arrays(self) -> dict[str, np.ndarray]:
        """The host's arrays by name, not copied, in dtypes that torch can compute with."""
        arrays = {name: getattr(self._host, name) for name in ("fields", *PER_GAME)}
        return arrays | {"keys": self._host.keys.view(np.int64)}

    def _uploaded_arrays(self) -> dict[str, Any]:
        return {name: self._upload(array) for name, array in self._host_arrays().items()}

    # Outside inference mode, so that the state can be changed in place under any mode.
    @torch.inference_mode(False)
    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.copy()).to(self.device)

    def _copy_to_host(self) -> None:
        for name, array in self._host_arrays().items():
            array[...] = _on_host(getattr(self._games, name))

    def _copy_to_device(self) -> None:
        """Copy in place, so that a CUDA graph stays valid unless more decks were supplied."""
        fresh = self._uploaded_arrays()
        if fresh["supplied"].shape != self._games.supplied.shape:
            self._games.supplied = fresh["supplied"]
        for name, values in fresh.items():
            getattr(self._games, name).copy_(values)

    def _movers(self) -> Tensor:
        return kernels.position(self._games).mover.clone()

    def _hidden_from(self, seat: Tensor) -> Tensor:
        return self._run(kernels.hidden_cards, self._games, seat, self.options.setup.deck)

    def _observe(self, seat: Tensor) -> tuple[Tensor, Tensor]:
        """What `seat` (N,) sees, float32 (N, D), and the movers' masks, int8 (N, 52)."""
        sets, scalars = self._run(kernels.summarize, self._games, seat, self.options)
        return self._run(kernels.expand, sets, self._games.times, scalars)

    def _make_step(
        self, reward: Tensor, done: Tensor, round_done: Tensor, tricks: Tensor, score: Tensor
    ) -> BatchStep[Tensor]:
        movers = self._movers()
        seen, masks = self._observe(movers)
        return BatchStep(
            observation=seen,
            action_mask=masks,
            player=movers,
            reward=reward,
            done=done,
            round_done=round_done,
            tricks=tricks,
            score=score,
        )
