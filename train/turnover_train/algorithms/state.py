"""Saves and restores the attributes of an algorithm: a tree of JSON nodes, and named tensors.

A node is a dict with a `kind`. A path, such as `buffer['actions']`, names its tensors. Nothing in a
checkpoint is code: every module is one from `setup`, or a copy of one.
"""

import hashlib
import json
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from turnover_agents.networks.checkpoint import prefixed, under
from turnover_env.errors import InputError
from turnover_train.algorithms.base import Algorithm
from turnover_train.algorithms.optimizer import Optimizer

Node = dict[str, Any]
_TREE = "_tree"  # the tensor that holds the nodes, as UTF-8
_NETWORK = "_network"  # the path of the agent's network, whose weights the checkpoint has already
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, deque, dict, OrderedDict, Counter)}


class AlgorithmState:
    """The state of an algorithm that has just been set up. Refuses what it could not restore."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.from_setup: dict[str, Any] = {}  # by path; these are restored in place
        self.examples: dict[str, nn.Module] = {}  # by signature, to copy for later modules
        self._setup_names = list(_attributes(algorithm))
        writer = _Writer(self, is_setup=True)
        self._setup_tree = writer.tree()
        self.from_setup = writer.objects
        for module in (each for each in self.from_setup.values() if isinstance(each, nn.Module)):
            self.examples |= {_signature(part): part for part in module.modules()}

    def check(self) -> None:
        """Raises an InputError if a checkpoint could not hold the attributes as they are."""
        _Writer(self).tree()

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, on the CPU."""
        writer = _Writer(self)
        text = json.dumps({**writer.tree(), "setup": self._setup_names}).encode()
        tensors = {name: tensor.detach().cpu() for name, tensor in writer.tensors.items()}
        return tensors | {_TREE: torch.frombuffer(bytearray(text), dtype=torch.uint8)}

    @torch.no_grad()
    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Put back what `tensors` gave. An attribute that the code has gained keeps its value."""
        attributes, reader = vars(self.algorithm), _Reader(self, tensors)
        if _TREE in tensors:
            tree = json.loads(tensors[_TREE].numpy().tobytes())
            for name in set(tree["setup"]) - tree["attributes"].keys():
                attributes.pop(name, None)
        else:  # release 2 stored only tensors, and refused any change of structure
            names = {path.partition("/")[0].partition("[")[0].partition(".")[0] for path in tensors}
            nodes = {k: v for k, v in self._setup_tree["attributes"].items() if k in names}
            tree = self._setup_tree | {"attributes": nodes}
        for name, node in {_NETWORK: tree["network"], **tree["attributes"]}.items():
            try:
                value = reader.read(node, name)
            except (KeyError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(
                    f"{type(self.algorithm).__name__}.{name} does not fit the run's checkpoint. "
                    "If its code has changed, start a new run with start_from"
                ) from error
            if not name.startswith("_"):
                attributes[name] = value


class _Writer:
    """One pass over the attributes."""

    def __init__(self, state: AlgorithmState, *, is_setup: bool = False) -> None:
        self._state, self._is_setup = state, is_setup
        self._origins = {id(value): path for path, value in state.from_setup.items()}
        self._paths: dict[int, str] = {}
        self.objects: dict[str, Any] = {}
        self.tensors: dict[str, Tensor] = {}

    def tree(self) -> Node:
        algorithm = self._state.algorithm
        network = self._write(algorithm.network, _NETWORK)
        attributes = {name: self._write(v, name) for name, v in _attributes(algorithm).items()}
        return {"network": network, "attributes": attributes}

    def _write(self, value: Any, path: str) -> Node:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"kind": "value", "value": value.item(), "dtype": value.dtype.name}
        if isinstance(value, int | float | str | None):
            return {"kind": "value", "value": value}
        if id(value) in self._paths:
            return {"kind": "alias", "of": self._paths[id(value)]}
        self._paths[id(value)], self.objects[path] = path, value
        origin = path if self._is_setup else self._origins.get(id(value))
        return {**self._write_object(value, path, is_new=origin is None), "origin": origin}

    def _write_object(self, value: Any, path: str, *, is_new: bool) -> Node:
        if isinstance(value, Tensor):
            self.tensors[path] = value
            flags = {
                # In a run on the CPU, being there says nothing of where a tensor belongs.
                "stays_on_cpu": value.is_cpu and self._state.algorithm.device.type != "cpu",
                "is_parameter": isinstance(value, nn.Parameter),
            }
            return {"kind": "tensor", **flags, "trains": value.is_leaf and value.requires_grad}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.tensors[path] = torch.from_numpy(np.require(value, requirements=["C", "W"]))
            return {"kind": "array"}
        if isinstance(value, nn.Module):
            return self._write_module(value, path, is_new=is_new)
        if isinstance(value, Optimizer):
            self.tensors |= prefixed(f"{path}/", value.state())
            module = self._write(value.module, f"{path}.module") if is_new else None
            return {"kind": "optimizer", "module": module, "rate_factor": value.rate_factor}
        if isinstance(value, list | tuple | deque | dict):
            return self._write_container(value, path, is_new=is_new)
        raise self._refusal(value, path)

    def _write_module(self, module: nn.Module, path: str, *, is_new: bool) -> Node:
        # A ModuleList may grow, so its items are made one by one.
        items = list(module) if type(module) is nn.ModuleList else None
        copied = [] if self._is_setup else [module] * is_new if items is None else items
        if any(_signature(each) not in self._state.examples for each in copied):
            raise self._refusal(module, path, "make one of the same class and shape in setup()")
        if path != _NETWORK:
            self.tensors |= prefixed(f"{path}/", module.state_dict())
        # So that a later reference to a layer or a weight, as from an optimizer, leads to this one.
        for name, part in [*module.named_modules(), *module.named_parameters()][1:]:
            self._paths.setdefault(id(part), f"{path}/{name}")
        return {
            "kind": "module",
            "signature": _signature(module) if is_new else None,
            "items": None if items is None else list(map(_signature, items)),
            "frozen": [name for name, w in module.named_parameters() if not w.requires_grad],
            "training": [name for name, part in module.named_modules() if part.training],
        }

    def _write_container(self, value: Any, path: str, *, is_new: bool) -> Node:
        kind = type(value)
        name = (
            kind.__name__ if kind in _CONTAINERS.values() else f"{kind.__module__}:{kind.__name__}"
        )
        if is_new and _container_class(name) is not kind:
            raise self._refusal(value, path, "make it in setup(), or use a list, tuple or dict")
        keys = list(value) if isinstance(value, dict) else range(len(value))
        steps = [f".{field}" for field in value._fields] if hasattr(value, "_fields") else []
        steps = steps or [f"[{key!r}]" for key in keys]
        items = value.values() if isinstance(value, dict) else value
        return {
            "kind": "container",
            "class": name,
            "maxlen": getattr(value, "maxlen", None),
            "keys": [self._write(key, f"{path}.keys[{n}]") for n, key in enumerate(keys)]
            if isinstance(value, dict)
            else None,
            "items": {s: self._write(v, path + s) for s, v in zip(steps, items, strict=True)},
        }

    def _refusal(self, value: Any, path: str, remedy: str = "") -> InputError:
        if isinstance(value, torch.optim.Optimizer):
            remedy = "use new_optimizer()"
        remedy = remedy or "start its name with _ if setup() can make it again"
        return InputError(
            f"{type(self._state.algorithm).__name__}.{path} is a {type(value).__name__}, which a "
            f"checkpoint cannot hold: {remedy}"
        )


class _Reader:
    """Reads nodes in the order in which `_Writer` wrote them."""

    def __init__(self, state: AlgorithmState, tensors: Mapping[str, Tensor]) -> None:
        self._state, self._tensors = state, tensors
        self._objects: dict[str, Any] = {}

    def read(self, node: Node, path: str) -> Any:
        if node["kind"] == "alias":
            return self._objects[node["of"]]
        if node["kind"] == "value":
            value = node["value"]
            if (saved := self._tensors.get(path)) is not None:  # release 2 stored numbers so
                is_number = not saved.ndim and saved.dtype != torch.float32
                value = saved.item() if is_number else saved.to(self._state.algorithm.device)
            return np.dtype(node["dtype"]).type(value) if "dtype" in node else value
        old = self._state.from_setup.get(node["origin"])
        self._objects[path] = getattr(self, f"_read_{node['kind']}")(node, path, old)
        return self._objects[path]

    def _read_tensor(self, node: Node, path: str, old: Any) -> Tensor:
        saved = self._tensors[path]
        # In place where possible, since a view or compiled code may refer to the tensor.
        if isinstance(old, Tensor) and (old.shape, old.dtype) == (saved.shape, saved.dtype):
            return old.copy_(saved)
        device = old.device if isinstance(old, Tensor) else self._state.algorithm.device
        tensor = saved if node.get("stays_on_cpu") else saved.to(device)
        return (nn.Parameter(tensor) if node["is_parameter"] else tensor).requires_grad_(
            node["trains"]
        )

    def _read_array(self, node: Node, path: str, old: Any) -> np.ndarray:
        saved = self._tensors[path].numpy()
        if isinstance(old, np.ndarray) and (old.shape, old.dtype) == (saved.shape, saved.dtype):
            if old.flags.writeable:
                np.copyto(old, saved)
            return old
        return saved

    def _read_module(self, node: Node, path: str, old: Any) -> nn.Module:
        examples = self._state.examples
        if node["items"] is None:
            module = deepcopy(examples[node["signature"]]) if old is None else old
        else:
            module = nn.ModuleList() if old is None else old
            if list(map(_signature, module)) != node["items"][: len(module)]:
                del module[:]
            module.extend(deepcopy(examples[each]) for each in node["items"][len(module) :])
        if path != _NETWORK:
            module.load_state_dict(under(f"{path}/", self._tensors))
        for name, weight in module.named_parameters():
            self._objects[f"{path}/{name}"] = weight.requires_grad_(name not in node["frozen"])
        for name, part in module.named_modules():
            self._objects[f"{path}/{name}"], part.training = part, name in node["training"]
        return module

    def _read_optimizer(self, node: Node, path: str, old: Any) -> Optimizer:
        if node["module"]:
            old = self._state.algorithm.new_optimizer(self.read(node["module"], f"{path}.module"))
            old.rate_factor = node["rate_factor"]
        if not isinstance(old, Optimizer):
            raise TypeError
        old.load_state(under(f"{path}/", self._tensors))
        return old

    def _read_container(self, node: Node, path: str, old: Any) -> Any:
        keys = [self.read(key, f"{path}.keys[{n}]") for n, key in enumerate(node["keys"] or ())]
        items = [self.read(item, path + step) for step, item in node["items"].items()]
        kind: Any = _container_class(node["class"]) if old is None else type(old)
        if issubclass(kind, tuple):
            return getattr(kind, "_make", kind)(items)
        if old is None:
            old = deque(maxlen=node["maxlen"]) if kind is deque else kind()
        old.clear()
        if node["keys"] is None:
            old.extend(items)
        else:
            old.update(dict(zip(keys, items, strict=True)))
        return old


def _attributes(algorithm: Algorithm) -> dict[str, Any]:
    """Those that the subclass has added, and that are not private."""
    own = (name for name in vars(algorithm) if name not in Algorithm.__annotations__)
    return {name: vars(algorithm)[name] for name in own if not name.startswith("_")}


def _signature(module: nn.Module) -> str:
    """What two modules share if a copy of one can take the other's weights."""
    shapes = {name: tuple(getattr(t, "shape", ())) for name, t in module.state_dict().items()}
    return hashlib.sha256(f"{module!r} {shapes}".encode()).hexdigest()[:16]


def _container_class(name: str) -> type | None:
    """A standard container, or a named tuple of a module that is imported already."""
    module, _, attribute = name.partition(":")
    found = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    is_named_tuple = (
        isinstance(found, type) and issubclass(found, tuple) and hasattr(found, "_make")
    )
    return found if is_named_tuple else _CONTAINERS.get(name)
