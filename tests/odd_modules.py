"""Modules with the layers, buffers and wrappers that researchers use."""

import time
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

from turnover_agents import SuitNetwork


class Call(nn.Module):
    """`function(self, x)`, with named parts. A tensor is a buffer unless its name starts with _."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            is_buffer = type(part) is torch.Tensor and not name.startswith("_")
            (self.register_buffer if is_buffer else self.__setattr__)(name, part)

    def forward(self, x):
        return self.function(self, x)


class ExtraState(nn.Identity):
    def get_extra_state(self):
        return {"calls": 0}

    def set_extra_state(self, state):
        pass


def linear():
    return nn.Linear(16, 16)


def transposed():
    layer = linear()
    layer.weight = nn.Parameter(layer.weight.detach().T.contiguous().T)
    return layer


def sliced():
    layer = linear()
    layer.weight = nn.Parameter(layer.weight.detach().repeat(1, 2)[:, :16])
    return layer


def convolution(**layout):
    return nn.Sequential(nn.Unflatten(1, (4, 2, 2)), nn.Conv2d(4, 16, 2).to(**layout), nn.Flatten())


def tied():
    first, second = linear(), linear()
    second.weight = first.weight
    return nn.Sequential(first, second)


LAYERS = {
    "linear": linear,
    "transposed": transposed,
    "sliced": sliced,
    "convolution": lambda: convolution(memory_format=torch.contiguous_format),
    "channels_last": lambda: convolution(memory_format=torch.channels_last),
    "lazy": lambda: nn.Sequential(nn.LazyLinear(16), nn.LazyBatchNorm1d()),
    "tied": tied,
    "frozen": lambda: linear().requires_grad_(False),
    "unused": lambda: Call(lambda m, x: x, spare=linear()),
    "batch_norm": lambda: nn.BatchNorm1d(16),
    "weight_norm": lambda: parametrizations.weight_norm(linear()),
    "spectral_norm": lambda: parametrizations.spectral_norm(linear()),
    "recurrent": lambda: Call(lambda m, x: m.gru(x[None])[0][0], gru=nn.GRU(16, 16)),
    "attention": lambda: Call(
        lambda m, x: m.layer(x.view(-1, 4, 4), m.mask).flatten(1),
        layer=nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        mask=nn.Transformer.generate_square_subsequent_mask(4),
    ),
    "sparse_embedding": lambda: Call(
        lambda m, x: x + m.table(x.argmax(1)), table=nn.Embedding(16, 16, sparse=True)
    ),
    "scalar": lambda: Call(lambda m, x: x * m.scale, scale=nn.Parameter(torch.tensor(1.0))),
    "integer_buffer": lambda: Call(lambda m, x: x[:, m.order], order=torch.randperm(16)),
    "checkpointed": lambda: Call(lambda m, x: checkpoint(m.f, x, use_reentrant=False), f=linear()),
    "compiled": lambda: torch.compile(linear(), backend="eager"),
    "noisy": lambda: Call(lambda m, x: x + torch.randn_like(x)),
}
UNFIT = {
    "float64": lambda: Call(lambda m, x: m.f(x.double()).float(), f=linear().double()),
    "unused_lazy": lambda: Call(lambda m, x: x, spare=nn.LazyLinear(1)),
    "unsaved_tensor": lambda: Call(lambda m, x: x @ m._matrix, _matrix=torch.randn(16, 16)),
    "extra_state": ExtraState,
    "inner_squeeze": lambda: Call(lambda m, x: x.squeeze().softmax(dim=1)),
    "in_place": lambda: Call(lambda m, x: x.sigmoid().mul_(2)),
    "wrong_size": lambda: nn.Linear(15, 16),
}


class Net(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(560, 16), (LAYERS | UNFIT)[layer](), nn.Tanh())
        self.policy, self.value = nn.Linear(16, 52), nn.Linear(16, 1)

    def forward(self, observations):
        observations -= 0.5
        hidden = self.body(observations)
        return self.policy(hidden), self.value(hidden).squeeze()


class GuessingSuitNetwork(SuitNetwork):
    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.guess = nn.Linear(self.config.width, 13)

    def extra_loss(self, batch):
        suits, _ = self.encode(batch.observations)
        hand = batch.states[:, 560:612]
        return nn.functional.binary_cross_entropy_with_logits(self.guess(suits).flatten(1), hand)


class SlowOpponent:
    """Takes its time while the working directory has a file `slow`."""

    def __init__(self, seed):
        pass

    def act(self, observations, masks):
        time.sleep(0.05 * Path("slow").exists())
        return masks.argmax(axis=1)
