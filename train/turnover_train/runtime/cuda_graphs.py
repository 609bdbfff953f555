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
    """Wraps `function` so that it is replayed as a CUDA graph.

    The first call with each set of shapes runs the function and captures it. Later calls replay the
    capture, so the function's Python code does not run again. The arguments are tensors, or tuples
    of them. Every other tensor that the function uses must stay at its address. A result is valid
    only until the next call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        # By the shapes of the arguments: the graph's input tensors, the graph, and its outputs.
        self._graphs: dict[tuple[torch.Size, ...], tuple[Any, torch.cuda.CUDAGraph, Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        shapes = tuple(tensor.shape for tensor in _tensors(arguments))
        if shapes not in self._graphs:
            return self._run_and_capture(shapes, tree_map_only(Tensor, Tensor.clone, arguments))
        inputs, graph, outputs = self._graphs[shapes]
        for graph_input, argument in zip(_tensors(inputs), _tensors(arguments), strict=True):
            graph_input.copy_(argument)
        graph.replay()
        return outputs

    def _run_and_capture(self, shapes: tuple[torch.Size, ...], inputs: tuple[Any, ...]) -> Any:
        # The function is first run normally, to do any compiling and allocation that is forbidden
        # during a capture. That run also gives the result, since a capture runs no kernels.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        # This mode lets other threads, such as NCCL's, go on using the GPU during the capture.
        capture = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        with _without_garbage_collection(), capture:
            outputs = self._function(*inputs)
            self._graphs[shapes] = inputs, graph, outputs
        return result


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Collect garbage before the block, and not within it.

    Old graphs are part of reference cycles, so the collector frees them. Freeing one while another
    is being captured is a CUDA error.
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
        """`function`, passed through `torch.compile`."""
        return torch.compile(function, dynamic=False) if self.is_on else function

    def graphed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, replayed as a CUDA graph if the device is a GPU."""
        return Graphed(function) if self.is_on and self.device.type == "cuda" else function
