"""Saves and restores the attributes of an algorithm, as a tree of JSON nodes and named tensors.

Each value has a path, such as `buffer['actions']`, under which its tensors are stored. Its node is
a dict whose `kind` is one of these:

- `value`: a number, a string or None, which the node itself holds.
- `alias`: a second reference to an object that was written under another path.
- `tensor`, `array`, `module`, `optimizer` or `container`. If `setup` made the object, the node's
  `origin` is the path that it had then, and the object is restored in place.

A checkpoint holds no code. Every module is therefore one that `setup` made, or a copy of one.
"""

import hashlib
import json
import re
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
_NUMERIC_KINDS = "biuf"  # numpy's codes for booleans, signed and unsigned integers, and floats
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, deque, dict, OrderedDict, Counter)}


class AlgorithmState:
    """Saves and restores an algorithm. It must be made right after the algorithm's `setup`.

    It raises an InputError for an attribute that it would not be able to restore.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.from_setup: dict[str, Any] = {}  # the objects that `setup` made, by path
        # The modules that `setup` made and their layers, by signature. A module that was made later
        # is restored into a copy of one of these.
        self.templates: dict[str, nn.Module] = {}
        self._setup_names = list(_attributes(algorithm))
        writer = _Writer(self, is_setup=True)
        self._setup_tree = writer.tree()
        self.from_setup = writer.objects
        for value in self.from_setup.values():
            if isinstance(value, nn.Module):
                self.templates |= {_signature(part): part for part in value.modules()}

    def check(self) -> None:
        """Raise an InputError if a checkpoint could not hold the attributes as they are."""
        _Writer(self).tree()

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, on the CPU."""
        writer = _Writer(self)
        text = json.dumps({**writer.tree(), "setup": self._setup_names}).encode()
        tensors = {name: tensor.detach().cpu() for name, tensor in writer.tensors.items()}
        return tensors | {_TREE: torch.frombuffer(bytearray(text), dtype=torch.uint8)}

    @torch.no_grad()
    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the result of `tensors`. An attribute that is new in the code keeps its value."""
        attributes = vars(self.algorithm)
        if _TREE in tensors:
            tree = json.loads(tensors[_TREE].numpy().tobytes())
            deleted_since_setup = set(tree["setup"]) - tree["attributes"].keys()
            for name in deleted_since_setup:
                attributes.pop(name, None)
        else:
            tree = self._tree_of_release_2(tensors)
        reader = _Reader(self, tensors)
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

    def _tree_of_release_2(self, tensors: Mapping[str, Tensor]) -> Node:
        """The tree of a checkpoint from release 2, which stored only tensors.

        That release refused any change of structure after `setup`, so the tree from `setup` fits.
        """
        stored_names = {re.split(r"[/\[.]", path)[0] for path in tensors}
        nodes = self._setup_tree["attributes"]
        stored_nodes = {name: node for name, node in nodes.items() if name in stored_names}
        return self._setup_tree | {"attributes": stored_nodes}


class _Writer:
    """Makes one pass over an algorithm's attributes, and collects their nodes and tensors.

    In its methods, `is_new` means that the object was made after `setup`.
    """

    def __init__(self, state: AlgorithmState, *, is_setup: bool = False) -> None:
        self._state = state
        self._is_setup = is_setup
        self._origins = {id(value): path for path, value in state.from_setup.items()}
        self._paths: dict[int, str] = {}  # the path of each object written so far, by its id
        self.objects: dict[str, Any] = {}
        self.tensors: dict[str, Tensor] = {}

    def tree(self) -> Node:
        """The nodes of the agent's network and of every attribute. This also fills `tensors`."""
        algorithm = self._state.algorithm
        network = self._write(algorithm.network, _NETWORK)
        nodes = {name: self._write(value, name) for name, value in _attributes(algorithm).items()}
        return {"network": network, "attributes": nodes}

    def _write(self, value: Any, path: str) -> Node:
        if isinstance(value, np.generic) and value.dtype.kind in _NUMERIC_KINDS:
            return {"kind": "value", "value": value.item(), "dtype": value.dtype.name}
        if isinstance(value, int | float | str | None):
            return {"kind": "value", "value": value}
        if id(value) in self._paths:
            return {"kind": "alias", "of": self._paths[id(value)]}
        self._paths[id(value)] = path
        self.objects[path] = value
        origin = path if self._is_setup else self._origins.get(id(value))
        node = self._write_object(value, path, is_new=origin is None)
        return {**node, "origin": origin}

    def _write_object(self, value: Any, path: str, *, is_new: bool) -> Node:
        if isinstance(value, Tensor):
            self.tensors[path] = value
            return {
                "kind": "tensor",
                # In a run on the CPU every tensor is there, so it may move if the run moves.
                "stays_on_cpu": value.is_cpu and self._state.algorithm.device.type != "cpu",
                "is_parameter": isinstance(value, nn.Parameter),
                "trains": value.is_leaf and value.requires_grad,
            }
        if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_KINDS:
            # torch needs an array that is contiguous and writable.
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
        # A ModuleList may grow, so its items are restored one by one.
        items = list(module) if type(module) is nn.ModuleList else None
        if items is not None:
            to_copy = items
        elif is_new:
            to_copy = [module]
        else:
            to_copy = []
        templates = self._state.templates
        if not self._is_setup and any(_signature(each) not in templates for each in to_copy):
            raise self._refusal(module, path, "make one of the same class and shape in setup()")
        if path != _NETWORK:
            self.tensors |= prefixed(f"{path}/", module.state_dict())
        # A later reference to a layer or a weight, such as an optimizer's, becomes an alias.
        for name, part in [*module.named_modules(), *module.named_parameters()]:
            self._paths.setdefault(id(part), f"{path}/{name}")
        frozen = [name for name, weight in module.named_parameters() if not weight.requires_grad]
        return {
            "kind": "module",
            "signature": _signature(module) if is_new else None,
            "items": None if items is None else [_signature(item) for item in items],
            "frozen": frozen,
            "training": [name for name, part in module.named_modules() if part.training],
        }

    def _write_container(self, container: Any, path: str, *, is_new: bool) -> Node:
        class_name = _container_name(type(container))
        if is_new and _container_class(class_name) is not type(container):
            raise self._refusal(container, path, "make it in setup(), or use a list, tuple or dict")
        keys = None
        if isinstance(container, dict):
            keys = [self._write(key, f"{path}.keys[{n}]") for n, key in enumerate(container)]
        items = {suffix: self._write(item, path + suffix) for suffix, item in _items(container)}
        return {
            "kind": "container",
            "class": class_name,
            "maxlen": getattr(container, "maxlen", None),
            "keys": keys,
            "items": items,
        }

    def _refusal(
        self,
        value: Any,
        path: str,
        remedy: str = "start its name with _ if setup() can make it again",
    ) -> InputError:
        if isinstance(value, torch.optim.Optimizer):
            remedy = "use new_optimizer()"
        return InputError(
            f"{type(self._state.algorithm).__name__}.{path} is a {type(value).__name__}, which a "
            f"checkpoint cannot hold: {remedy}"
        )


class _Reader:
    """Restores nodes, in the order in which `_Writer` wrote them.

    In its methods, `existing` is the object that `setup` made for the node, or None.
    """

    def __init__(self, state: AlgorithmState, tensors: Mapping[str, Tensor]) -> None:
        self._state = state
        self._tensors = tensors
        self._objects: dict[str, Any] = {}  # each object restored so far, by path

    def read(self, node: Node, path: str) -> Any:
        """The value that `node` describes."""
        if node["kind"] == "alias":
            return self._objects[node["of"]]
        if node["kind"] == "value":
            return self._read_value(node, path)
        readers = {
            "tensor": self._read_tensor,
            "array": self._read_array,
            "module": self._read_module,
            "optimizer": self._read_optimizer,
            "container": self._read_container,
        }
        existing = self._state.from_setup.get(node["origin"])
        self._objects[path] = readers[node["kind"]](node, path, existing)
        return self._objects[path]

    def _read_value(self, node: Node, path: str) -> Any:
        value = node["value"]
        if path in self._tensors:
            # Release 2 stored a number as a tensor (). Any other tensor has replaced the number.
            saved = self._tensors[path]
            is_number = saved.ndim == 0 and saved.dtype != torch.float32
            value = saved.item() if is_number else saved.to(self._state.algorithm.device)
        if "dtype" in node:
            return np.dtype(node["dtype"]).type(value)
        return value

    def _read_tensor(self, node: Node, path: str, existing: Any) -> Tensor:
        saved = self._tensors[path]
        device = self._state.algorithm.device
        if isinstance(existing, Tensor):
            # Restore it in place if possible, since a view or compiled code may refer to it.
            if _same_shape_and_dtype(existing, saved):
                return existing.copy_(saved)
            device = existing.device
        tensor = saved if node.get("stays_on_cpu") else saved.to(device)
        if node["is_parameter"]:
            tensor = nn.Parameter(tensor)
        return tensor.requires_grad_(node["trains"])

    def _read_array(self, node: Node, path: str, existing: Any) -> np.ndarray:
        saved = self._tensors[path].numpy()
        if isinstance(existing, np.ndarray) and _same_shape_and_dtype(existing, saved):
            if existing.flags.writeable:
                np.copyto(existing, saved)
            return existing
        return saved

    def _read_module(self, node: Node, path: str, existing: Any) -> nn.Module:
        if node["items"] is not None:
            module: nn.Module = self._module_list(node["items"], existing)
        elif existing is not None:
            module = existing
        else:
            module = deepcopy(self._state.templates[node["signature"]])
        if path != _NETWORK:
            module.load_state_dict(under(f"{path}/", self._tensors))
        for name, weight in module.named_parameters():
            weight.requires_grad_(name not in node["frozen"])
            self._objects[f"{path}/{name}"] = weight
        for name, part in module.named_modules():
            part.training = name in node["training"]
            self._objects[f"{path}/{name}"] = part
        return module

    def _module_list(self, signatures: list[str], existing: nn.ModuleList | None) -> nn.ModuleList:
        """A list of modules with these `signatures`. It keeps the existing items if they fit."""
        modules = nn.ModuleList() if existing is None else existing
        if [_signature(module) for module in modules] != signatures[: len(modules)]:
            del modules[:]
        for signature in signatures[len(modules) :]:
            modules.append(deepcopy(self._state.templates[signature]))
        return modules

    def _read_optimizer(self, node: Node, path: str, existing: Any) -> Optimizer:
        optimizer = existing
        if node["module"]:  # only an optimizer that was made after `setup` stores its module
            module = self.read(node["module"], f"{path}.module")
            optimizer = self._state.algorithm.new_optimizer(module)
            optimizer.rate_factor = node["rate_factor"]
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"setup() did not make an optimizer for {path}")
        optimizer.load_state(under(f"{path}/", self._tensors))
        return optimizer

    def _read_container(self, node: Node, path: str, existing: Any) -> Any:
        keys = [self.read(key, f"{path}.keys[{n}]") for n, key in enumerate(node["keys"] or ())]
        items = [self.read(item, path + suffix) for suffix, item in node["items"].items()]
        kind: Any = _container_class(node["class"]) if existing is None else type(existing)
        if issubclass(kind, tuple):
            is_named_tuple = hasattr(kind, "_make")
            return kind._make(items) if is_named_tuple else kind(items)
        container = existing
        if container is None:
            container = deque(maxlen=node["maxlen"]) if kind is deque else kind()
        container.clear()
        if node["keys"] is None:
            container.extend(items)
        else:
            container.update(dict(zip(keys, items, strict=True)))
        return container


def _attributes(algorithm: Algorithm) -> dict[str, Any]:
    """The attributes to save: those that the subclass has added, unless they are private."""
    return {
        name: value
        for name, value in vars(algorithm).items()
        if name not in Algorithm.__annotations__ and not name.startswith("_")
    }


def _signature(module: nn.Module) -> str:
    """A hash of a module's structure. If two are equal, one module can load the other's weights."""
    # A module's extra state need not be a tensor, so it may have no shape.
    state = module.state_dict()
    shapes = {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
    return hashlib.sha256(f"{module!r} {shapes}".encode()).hexdigest()[:16]


def _same_shape_and_dtype(first: Tensor | np.ndarray, second: Tensor | np.ndarray) -> bool:
    return first.shape == second.shape and first.dtype == second.dtype


def _items(container: Any) -> list[tuple[str, Any]]:
    """Each item of `container`, after the suffix that leads to it, such as `[0]` or `.field`."""
    if isinstance(container, dict):
        return [(f"[{key!r}]", item) for key, item in container.items()]
    if getattr(container, "_fields", None):
        return [(f".{name}", item) for name, item in zip(container._fields, container, strict=True)]
    return [(f"[{index}]", item) for index, item in enumerate(container)]


def _container_name(kind: type) -> str:
    """The name under which a container's class is stored."""
    if kind in _CONTAINERS.values():
        return kind.__name__
    return f"{kind.__module__}:{kind.__name__}"


def _container_class(name: str) -> type | None:
    """The reverse of `_container_name`, for standard containers and for named tuples.

    A named tuple is found only if its module is already imported, so that loading runs no code.
    """
    module, _, attribute = name.partition(":")
    found = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    if isinstance(found, type) and issubclass(found, tuple) and hasattr(found, "_make"):
        return found
    return _CONTAINERS.get(name)
