"""The ranks of a run under torchrun. A process on its own is a cluster of one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from turnover_env.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    """Every rank must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """Whether this is the one rank that reads and writes the run folder."""
        return self.rank == 0

    def average_(self, tensor: Tensor) -> None:
        """Replace `tensor` with its mean over the ranks."""
        if self.size > 1:
            dist.all_reduce(tensor)
            tensor /= self.size

    def all_gather(self, numbers: Sequence[float]) -> Tensor:
        """Every rank's `numbers`, float64 (ranks, K)."""
        rows = torch.zeros(self.size, len(numbers), dtype=torch.float64, device="cpu")
        rows[self.rank] = rows.new_tensor(numbers)
        if self.size > 1:
            dist.all_reduce(rows)
        return rows

    def gather_count(self, count: int) -> list[int]:
        """Every rank's `count`."""
        return [count] if self.size == 1 else self.all_gather([count])[:, 0].long().tolist()

    def broadcast_(self, tensors: Sequence[Tensor]) -> None:
        """Replace each of `tensors` with the leader's."""
        for tensor in tensors if self.size > 1 else ():
            shared = tensor.contiguous()
            dist.broadcast(shared, 0)
            tensor.copy_(shared)

    def on_all(self, action: Callable[[], T]) -> list[T]:
        """Every rank's result of `action`. A user's error on one is raised on all."""
        if self.size == 1:
            return [action()]
        outcome: Any
        try:
            outcome = action()
        except (InputError, OSError) as error:
            outcome = error
        outcomes: list[Any] = [None] * self.size
        dist.all_gather_object(outcomes, outcome)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def on_leader(self, action: Callable[[], T]) -> T:
        """The leader's result of `action`, on every rank."""
        results: list[Any] = self.on_all(lambda: action() if self.is_leader else None)
        return results[0]


@contextmanager
def join() -> Iterator[Cluster]:
    """Meet the other ranks, if a launcher started any."""
    if dist.is_available() and dist.is_initialized():
        yield Cluster(dist.get_rank(), dist.get_world_size())
        return
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Cluster()
        return
    # Building an optimizer imports this. Imported later, it would keep the process group in its
    # default arguments, and gloo's threads would live on to abort the process as it exits.
    import_module("torch._dynamo")
    # With both, gradients on a GPU go by NCCL, and everything on a CPU by gloo.
    gpus = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo")
    try:
        cluster = Cluster(dist.get_rank(), dist.get_world_size())
        yield cluster
        cluster.all_gather(
            [0]
        )  # a barrier: gloo can abort if a rank leaves while another still reads
    finally:
        dist.destroy_process_group()
