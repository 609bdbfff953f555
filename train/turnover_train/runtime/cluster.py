"""Communication between the processes, or ranks, of a run that torchrun has started."""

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
    """One rank's view of the run's ranks. A process on its own is a cluster of one.

    Every rank must make the same calls in the same order.
    """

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
        if self.size == 1:
            return [count]
        return self.all_gather([count])[:, 0].long().tolist()

    def broadcast_(self, tensors: Sequence[Tensor]) -> None:
        """Replace each of `tensors` with the leader's."""
        if self.size == 1:
            return
        for tensor in tensors:
            shared = tensor.contiguous()
            dist.broadcast(shared, 0)
            tensor.copy_(shared)

    def on_all(self, action: Callable[[], T]) -> list[T]:
        """Every rank's result of `action`. An InputError or OSError on one is raised on all."""
        if self.size == 1:
            return [action()]
        outcome: Any
        try:
            outcome = action()
        except (InputError, OSError) as error:
            outcome = error
        outcomes: list[Any] = [None] * self.size
        dist.all_gather_object(outcomes, outcome)
        errors = [each for each in outcomes if isinstance(each, Exception)]
        if errors:
            raise errors[0]
        return outcomes

    def on_leader(self, action: Callable[[], T]) -> T:
        """The leader's result of `action`, on every rank."""
        results: list[Any] = self.on_all(lambda: action() if self.is_leader else None)
        return results[0]


@contextmanager
def join() -> Iterator[Cluster]:
    """Connect to the other ranks, if a launcher has started any."""
    if dist.is_available() and dist.is_initialized():
        yield Cluster(dist.get_rank(), dist.get_world_size())
        return
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Cluster()
        return
    # Building an optimizer imports this module. If that happened after the process group existed,
    # the module would keep the group in its default arguments. The group's gloo threads would then
    # stay alive, and abort the process as it exits.
    import_module("torch._dynamo")
    # With both backends, tensors on a GPU are sent by NCCL, and tensors on a CPU by gloo.
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    try:
        cluster = Cluster(dist.get_rank(), dist.get_world_size())
        yield cluster
        # Wait for every rank, since gloo can abort if one leaves while another is still reading.
        cluster.all_gather([0])
    finally:
        dist.destroy_process_group()
