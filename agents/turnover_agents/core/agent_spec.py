"""Parses a name, a path or an object into the description of an agent, without importing code."""

import inspect
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from turnover_agents.core import kinds
from turnover_agents.core.checkpoint_files import (
    STRONGEST_NETWORK,
    checkpoint_file,
    default_network,
    find_checkpoint,
    is_existing_path,
    numbered_checkpoints,
    shipped_checkpoints,
)
from turnover_agents.core.checkpoint_header import holds_value_network, stored_agent
from turnover_agents.core.kinds import Kind
from turnover_agents.core.name_syntax import (
    Written,
    parse_text,
    parse_value,
    split_agent,
    split_mixture,
)
from turnover_agents.core.user_code import IMPORT_NAME, signature_error
from turnover_env.errors import InputError, suggestion
from turnover_env.options import Setup

_OBJECT_NAME = re.compile(r"<\w+( \d+)?>")  # how a run's config names a Python object
# The values of shipped agents' options that `normalized` accepts in any case.
_KEYWORDS = "true", "false", "margin", "stake", "match"


@dataclass(frozen=True, eq=False)
class AgentSpec:
    """An agent before it is loaded. Two are equal if their texts are."""

    text: str  # the whole name, as the user gave it
    kind: Kind
    source: str = ""  # a shipped name, a path or `module:factory`
    written: Mapping[str, str] = field(default_factory=dict)  # the options in the name, as text
    members: tuple["AgentSpec", ...] = ()  # the members of a mixture
    weights: tuple[str, ...] = ()  # the members' weights, as text
    target: Any = None  # the agent or the torch module that was given from Python
    # Options that a record has decided, such as which `champion` is meant. They override `written`.
    settled: Mapping[str, str] = field(default_factory=dict)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AgentSpec) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def is_network(self) -> bool:
        """Whether its source is a checkpoint."""
        return self.kind in (kinds.POLICY, kinds.VALUE, kinds.OWN_AGENT)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of its factory. Networks are given by name."""
        text_keys = "module", *self.kind.network_options, *self.kind.text_options
        options = {
            key: parse_text(text) if key in text_keys else parse_value(text)
            for key, text in self.written.items()
        }
        if self.is_network:
            options["network"] = self.source
        return options | dict(self.settled)

    def leaves(self) -> Iterator["AgentSpec"]:
        """The members of a mixture, or else this agent itself."""
        yield from self.members or [self]

    def own_networks(self, setup: Setup) -> dict[str, str]:
        """The names of the networks that it plays this game with, by option. A mixture has none."""
        options = self.options
        if self.kind == kinds.SEARCH:
            # Only a search with a policy network takes `depth`, so that option needs the champion.
            default = STRONGEST_NETWORK if "depth" in options else default_network(setup)
            options.setdefault("network", default)
        return {key: options[key] for key in self.kind.network_options if key in options}

    def networks(self, setup: Setup) -> list[str]:
        """The names of all networks that it plays this game with, including those of members."""
        return [name for leaf in self.leaves() for name in leaf.own_networks(setup).values()]

    def with_networks(self, names: list[str], setup: Setup) -> "AgentSpec":
        """This agent with `names` in place of its `networks`, in the same order."""
        remaining = iter(names)
        leaves = []
        for leaf in self.leaves():
            networks = {option: next(remaining) for option in leaf.own_networks(setup)}
            leaves.append(leaf._with_settled(**networks))
        return replace(self, members=tuple(leaves)) if self.members else leaves[0]

    def with_nash_reward(self, reward: str) -> "AgentSpec":
        """This agent, in which `nash` plays for `reward` unless its name gives another."""
        if self.members:
            members = tuple(member.with_nash_reward(reward) for member in self.members)
            return replace(self, members=members)
        if reward and self.kind == kinds.NASH and "reward" not in self.written:
            return self._with_settled(reward=reward)
        return self

    def spelled_out(self) -> str:
        """The name with the `settled` options written into it. A user's path is not changed."""
        if self.members:
            pairs = zip(self.weights, self.members, strict=True)
            return "+".join(f"{weight}*{member.spelled_out()}" for weight, member in pairs)
        as_written = replace(self, settled={}).options
        changed = {}
        for key, value in self.settled.items():
            is_path = key in self.kind.network_options and value not in numbered_checkpoints()
            if value != as_written.get(key) and not is_path:
                changed[key] = value
        if not changed:
            return self.text
        source = changed.pop("network", self.source) if self.is_network else self.source
        unchanged = {key: text for key, text in self.written.items() if key not in changed}
        options = [f"{key}={text}" for key, text in (unchanged | changed).items()]
        return ",".join([source, *options])

    def code_names(self) -> list[str]:
        """The names of the user's code that loading it imports, and of the servers it calls."""
        names = []
        for leaf in self.leaves():
            if leaf.kind.calls_server:
                names.append(leaf.text)
            elif leaf.kind.runs_code:
                names.append(leaf.source)
            if "module" in leaf.written:
                names.append(leaf.options["module"])
            if leaf.kind == kinds.OWN_AGENT and "agent" in leaf.written:
                names.append(leaf.options["agent"])
        return names

    def _with_settled(self, **options: str) -> "AgentSpec":
        kind = self.kind
        if self.is_network and "network" in options:
            kind = _checkpoint_kind(options["network"], self.written)
        return replace(self, kind=kind, settled={**self.settled, **options})


def parse(player: Any) -> AgentSpec:
    """The description of a name, a path, an agent or a torch module.

    An unknown name is taken for a checkpoint, and loading it says what is wrong.
    """
    if isinstance(player, AgentSpec):
        return player
    if not isinstance(player, str | os.PathLike):
        kind = kinds.OBJECT if is_agent(player) else kinds.MODULE
        return AgentSpec(type(player).__name__, kind, target=player)
    text = name_text(player)
    parts = split_mixture(text)
    if not parts:
        return _single_agent(split_agent(text))
    weights = tuple(weight for weight, _ in parts)
    members = tuple(_single_agent(written) for _, written in parts)
    return AgentSpec(text, kinds.MIXTURE, members=members, weights=weights)


def name_text(name: str | os.PathLike[str]) -> str:
    """`name` as text. A path object that exists never means a shipped agent of the same name."""
    text = os.fspath(name)
    is_reserved = text in kinds.NAMED_KINDS or text in shipped_checkpoints()
    if is_reserved and not isinstance(name, str) and is_existing_path(text):
        return f"./{text}"
    return text


def is_agent(candidate: object) -> bool:
    """Whether `candidate` has an agent's `act` method."""
    act = getattr(candidate, "act", None)
    if isinstance(candidate, type) or not callable(act):
        return False
    is_module = hasattr(candidate, "named_parameters") and hasattr(candidate, "forward")
    if not is_module:
        return True
    # In a torch module, `act` is often an activation function, which takes one argument.
    if not inspect.ismethod(act):
        return False
    if signature_error(act, {}, positional=2) is None:
        return True
    return signature_error(act, {"games": None}, positional=2) is None


def network_file(name: str) -> Path:
    """The checkpoint that `name` refers to. If there is none, the error suits the kind of name."""
    if find_checkpoint(name) or is_existing_path(name):
        return checkpoint_file(name)
    if name in kinds.NAMED_KINDS or split_mixture(name):
        raise InputError(f"{name!r} is not a trained network")
    looks_like_path = name.endswith(".safetensors") or len(Path(name).parts) > 1
    if looks_like_path:
        return checkpoint_file(name)  # raises the error for a missing file
    if _OBJECT_NAME.fullmatch(name):
        raise InputError(
            f"agent {name!r} was a Python object, which no file stores: "
            "call train from Python again, with that object in the config"
        )
    known = kinds.shipped_names()
    raise InputError(
        f"unknown agent {name!r}{suggestion(name, known)}. Name one of {', '.join(known)}, "
        "a checkpoint file, a run folder or module:factory, with any options as ,key=value"
    )


def normalized(name: str) -> str:
    """`name` with its shipped names and their option keys in lower case. Paths keep their case."""
    _, source, options = split_agent(name)
    if source.lower() not in kinds.shipped_names() or _is_path_with_capitals(source):
        return name
    parts = [source.lower()]
    for key, text in options.items():
        is_known = text.lower().strip() in (*shipped_checkpoints(), *_KEYWORDS)
        value = text.lower() if is_known and not _is_path_with_capitals(text) else text
        parts.append(f"{key.lower()}={value}")
    return ",".join(parts)


def _is_path_with_capitals(text: str) -> bool:
    """Whether `text` is the path of a checkpoint, and would change in lower case."""
    return text != text.lower() and find_checkpoint(text) is not None


def _single_agent(written: Written) -> AgentSpec:
    text, source, options = written
    if source in kinds.NAMED_KINDS:
        kind = kinds.NAMED_KINDS[source]
    elif IMPORT_NAME.fullmatch(source) and not is_existing_path(source):
        kind = kinds.FACTORY
    else:
        kind = _checkpoint_kind(source, options)
    return AgentSpec(text, kind, source, options)


def _checkpoint_kind(name: str, written: Mapping[str, str]) -> Kind:
    """The kind of agent that the checkpoint `name` is, with the options `written`."""
    file = find_checkpoint(name)
    if "agent" in written:
        own_agent = parse_text(written["agent"])
    else:
        own_agent = stored_agent(file) if file else ""
    if own_agent and own_agent != kinds.BARE_NETWORK:
        return kinds.OWN_AGENT
    return kinds.VALUE if file and holds_value_network(file) else kinds.POLICY
