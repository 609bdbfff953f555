"""Compiling, and CUDA graphs, which launch a function's hundreds of small kernels in one call."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only


class Graphed:
    """`function` on a GPU: the first call with each set of shapes runs it; later ones replay it.

    The arguments are tensors, or tuples of them. Every other tensor that `function` uses must stay
    at its address, and its Python code does not run in a replay. A result is valid until the next
    call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        self._graphs: dict[tuple[torch.Size, ...], tuple[Any, torch.cuda.CUDAGraph, Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        shapes = tuple(tensor.shape for tensor in _tensors(arguments))
        if shapes not in self._graphs:
            return self._run_and_capture(shapes, tree_map_only(Tensor, Tensor.clone, arguments))
        inputs, graph, outputs = self._graphs[shapes]
        for tensor, values in zip(_tensors(inputs), _tensors(arguments), strict=True):
            tensor.copy_(values)
        graph.replay()
        return outputs

    def _run_and_capture(self, shapes: tuple[torch.Size, ...], inputs: tuple[Any, ...]) -> Any:
        # The run compiles and allocates what a capture may not. A capture itself runs no kernel.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as NCCL's, may go on using the GPU meanwhile.
        capture = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        with _without_collection(), capture:
            self._graphs[shapes] = inputs, graph, self._function(*inputs)
        return result


@contextmanager
def _without_collection() -> Iterator[None]:
    """Collect garbage before the block, and not within it.

    Graphs lie in reference cycles, and freeing one during another's capture is a CUDA error.
    """
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _tensors(arguments: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]


@dataclass(frozen=True, kw_only=True)
class Compiler:
    """Applies a config's `compile` key. If that is off, functions are returned as they are."""

    is_on: bool
    device: torch.device

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return torch.compile(function, dynamic=False) if self.is_on else function

    def graphed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Graphed(function) if self.is_on and self.device.type == "cuda" else function
