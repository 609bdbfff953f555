"""The one description of an agent, however it was given. Making it imports no code."""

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
from turnover_env.size import Size

_OBJECT_NAME = re.compile(r"<\w+( \d+)?>")  # as a run stores it
_KEYWORDS = "true", "false", "margin", "stake", "match"


@dataclass(frozen=True, eq=False)
class AgentSpec:
    """An agent before it is loaded. Two are equal if their texts are."""

    text: str  # the whole name, as the user gave it
    kind: Kind
    source: str = ""  # a shipped name, a path or `module:factory`
    written: Mapping[str, str] = field(default_factory=dict)  # its options, as text
    members: tuple["AgentSpec", ...] = ()  # of a mixture
    weights: tuple[str, ...] = ()  # theirs, as text
    target: Any = None  # the agent or the torch module that was given from Python
    # Options that a record has decided, such as which `champion` is meant. They replace the text's.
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
        """The arguments of its factory, with networks by name."""
        texts = "module", *self.kind.network_options, *self.kind.text_options
        values = {
            key: parse_text(text) if key in texts else parse_value(text)
            for key, text in self.written.items()
        }
        own = {"network": self.source} if self.is_network else {}
        return values | own | dict(self.settled)

    def leaves(self) -> Iterator["AgentSpec"]:
        """The members of a mixture, or else this agent itself."""
        yield from self.members or [self]

    def own_networks(self, size: Size) -> dict[str, str]:
        """The names of the networks that it plays this game with, by option. A mixture has none."""
        options = self.options
        if self.kind == kinds.SEARCH:
            # Only a policy network has a depth.
            default = STRONGEST_NETWORK if "depth" in options else default_network(size)
            options.setdefault("network", default)
        return {key: options[key] for key in self.kind.network_options if key in options}

    def networks(self, size: Size) -> list[str]:
        """The same in one list, with those of any members."""
        return [name for leaf in self.leaves() for name in leaf.own_networks(size).values()]

    def with_networks(self, names: list[str], size: Size) -> "AgentSpec":
        """This agent with `names` in the place of its `networks`."""
        remaining = iter(names)
        leaves = [
            leaf.settling(**{key: next(remaining) for key in leaf.own_networks(size)})
            for leaf in self.leaves()
        ]
        return replace(self, members=tuple(leaves)) if self.members else leaves[0]

    def with_nash_reward(self, reward: str) -> "AgentSpec":
        """This agent, in which `nash` plays for `reward` unless its name gives another."""
        if self.members:
            return replace(self, members=tuple(m.with_nash_reward(reward) for m in self.members))
        is_open = self.kind == kinds.NASH and "reward" not in self.written
        return self.settling(reward=reward) if is_open and reward else self

    def settling(self, **options: str) -> "AgentSpec":
        """This agent, with more `settled` options."""
        kind = self.kind
        if self.is_network and "network" in options:
            kind = _network_kind(options["network"], self.written)
        return replace(self, kind=kind, settled={**self.settled, **options})

    def spelled_out(self) -> str:
        """The text with the `settled` options. A user's path stays as it was written."""
        if self.members:
            pairs = zip(self.weights, self.members, strict=True)
            return "+".join(f"{weight}*{member.spelled_out()}" for weight, member in pairs)
        unsettled = replace(self, settled={}).options
        changes = {
            key: value
            for key, value in self.settled.items()
            if value != unsettled.get(key)
            and (key not in self.kind.network_options or value in numbered_checkpoints())
        }
        if not changes:
            return self.text
        source = changes.pop("network", self.source) if self.is_network else self.source
        kept = {key: text for key, text in self.written.items() if key not in changes}
        return ",".join([source, *(f"{key}={text}" for key, text in (kept | changes).items())])

    def code_names(self) -> list[str]:
        """What loading it makes this process trust: code that it imports, or a server."""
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
    if members := split_mixture(text):
        specs = tuple(_single(written) for _, written in members)
        return AgentSpec(text, kinds.MIXTURE, members=specs, weights=tuple(w for w, _ in members))
    return _single(split_agent(text))


def name_text(name: str | os.PathLike[str]) -> str:
    """`name` as text. A path object that exists never means a shipped agent of the same name."""
    text = os.fspath(name)
    is_reserved = text in kinds.NAMED_KINDS or text in shipped_checkpoints()
    if is_reserved and not isinstance(name, str) and is_existing_path(text):
        return f"{os.curdir}{os.sep}{text}"
    return text


def is_agent(candidate: object) -> bool:
    """Whether it has an agent's `act`. In a torch module, `act` is often an activation."""
    act = getattr(candidate, "act", None)
    if isinstance(candidate, type) or not callable(act):
        return False
    is_module = hasattr(candidate, "named_parameters") and hasattr(candidate, "forward")
    if not is_module:
        return True
    if not inspect.ismethod(act):
        return False
    return not all(signature_error(act, more, positional=2) for more in ({}, {"games": None}))


def network_file(name: str) -> Path:
    """The checkpoint that `name` refers to, or an error that says what else it may have meant."""
    if find_checkpoint(name) or is_existing_path(name):
        return checkpoint_file(name)
    if name in kinds.NAMED_KINDS or split_mixture(name):
        raise InputError(f"{name!r} is not a trained network")
    if name.endswith(".safetensors") or len(Path(name).parts) > 1:
        return checkpoint_file(name)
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
    if source.lower() not in kinds.shipped_names() or _is_other_path(source):
        return name
    parts = [source.lower()]
    for key, text in options.items():
        is_known = text.lower().strip() in (*shipped_checkpoints(), *_KEYWORDS)
        value = text.lower() if is_known and not _is_other_path(text) else text
        parts.append(f"{key.lower()}={value}")
    return ",".join(parts)


def _is_other_path(text: str) -> bool:
    """Whether `text` is the path of a checkpoint, and differs from a shipped name in its case."""
    return text != text.lower() and find_checkpoint(text) is not None


def _single(written: Written) -> AgentSpec:
    text, source, options = written
    if source in kinds.NAMED_KINDS:
        kind = kinds.NAMED_KINDS[source]
    elif IMPORT_NAME.fullmatch(source) and not is_existing_path(source):
        kind = kinds.FACTORY
    else:
        kind = _network_kind(source, options)
    return AgentSpec(text, kind, source, options)


def _network_kind(name: str, written: Mapping[str, str]) -> Kind:
    file = find_checkpoint(name)
    agent = parse_text(written["agent"]) if "agent" in written else file and stored_agent(file)
    if agent and agent != kinds.BARE_NETWORK:
        return kinds.OWN_AGENT
    return kinds.VALUE if file and holds_value_network(file) else kinds.POLICY
