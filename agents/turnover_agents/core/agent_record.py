"""The one record of what an agent is. Runs, tournaments, games and exported models store it."""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from turnover_agents.core.checkpoint_header import read_header, weights_checksum
from turnover_agents.core.code_files import code_checksum
from turnover_agents.core.names import (
    LLM,
    STRONGEST_NETWORK,
    checkpoint_file,
    code_names,
    mixture_members,
    numbered_checkpoints,
    shipped_checkpoints,
    shipped_names,
    split_number,
    split_options,
)
from turnover_agents.core.user_code import ObjectName, code_name
from turnover_env.errors import InputError
from turnover_env.size import Size, stored_size
from turnover_env.text_files import user_path

# An option of a user's factory that names such a file counts as its weights.
_WEIGHTS_FILE = re.compile(r".+\.(safetensors|pt|pth|ckpt|bin|zip|onnx|npy|npz|pkl)", re.IGNORECASE)


@dataclass(frozen=True)
class AgentRecord:
    """What an agent was when it was described. `load_agent` loads those weights, or refuses.

    A checksum is "" if the agent has no such part, or if an earlier release did not store it.
    """

    name: str  # its source and options, as the user gave them
    network: str = ""  # a shipped network with its number, or the absolute path of a checkpoint
    deterministic: bool | None = None  # whether its network plays its likeliest card
    weights: str = ""  # a SHA-256
    code: str = ""  # a SHA-256 of the user's source files
    trained_heads: tuple[str, ...] = ()

    @property
    def shipped_network(self) -> str | None:
        """The shipped network that it plays with, such as `champion-1`."""
        return self.network if self.network in numbered_checkpoints() else None

    @property
    def lasting_name(self) -> str:
        """`name` with a shipped network's number, so that it means the same in a later release."""
        if members := mixture_members(self.name):
            return "+".join(f"{weight}*{describe(name).lasting_name}" for weight, name in members)
        base, options = split_options(self.name)
        if not self.shipped_network or self.network in (base, options.get("network")):
            return self.name
        if base != "search":
            return self.network + self.name.removeprefix(base)
        others = re.sub(r",\s*network\s*=[^,]*", "", self.name)
        return f"{others},network={self.network}"

    @property
    def short_checksum(self) -> str:
        """One checksum of all that `lasting_name` leaves open, or "" if that is nothing."""
        if self.shipped_network or not (self.weights or self.code):
            return ""
        parts = self.weights, self.code, self.deterministic
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def checksums(self) -> dict[str, str]:
        """The known parts that may change under one name, by phrases for a message."""
        way = {None: "", True: "deterministic", False: "sampling"}[self.deterministic]
        parts = {"weights": self.weights, "code": self.code, "way of playing": way}
        return {f"the {part} of {self.name!r}": value for part, value in parts.items() if value}

    def located(self) -> "AgentRecord":
        """The agent as it is now, with the recorded weights. Its code may have changed.

        Raises an InputError if neither the name nor the recorded network leads to those weights.
        """
        problem = "cannot be found"
        for network in dict.fromkeys(["", self.network]):
            now = describe(self.name, network)
            is_same = self.deterministic in (None, now.deterministic)
            if is_same and self.weights in ("", now.weights):
                return now
            problem = "have changed" if now.weights else problem
        raise InputError(
            f"the weights of agent {self.name!r} {problem} since it first played here: "
            "put the old ones back, or start in a new folder"
        )

    def to_dict(self) -> dict[str, Any]:
        """JSON values, which `read_records` reads back."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def describe(name: str, network: str = "") -> AgentRecord:
    """The record of a named agent. This imports nothing. `network` replaces the name's own."""
    if isinstance(name, ObjectName):
        return _describe_object(name)
    if members := [describe(member) for _, member in mixture_members(name)]:
        weights = "".join(f"{each.weights}{each.deterministic}" for each in members if each.weights)
        digest = hashlib.sha256(weights.encode()).hexdigest() if weights else ""
        return AgentRecord(name, weights=digest, code="".join(each.code for each in members))
    base, options = split_options(name)
    if base == LLM:
        return AgentRecord(name)
    code = "".join(map(code_checksum, code_names(name)))
    if not (file := _network_file(name, network)):
        files = [user_path(v) for v in options.values() if _WEIGHTS_FILE.fullmatch(str(v))]
        weights = "".join(_file_checksum(file) for file in files if code and file.is_file())
        return AgentRecord(name, weights=weights, code=code)
    header = read_header(file)
    is_greedy = options.get("deterministic") or header.get("network", {}).get("deterministic")
    return AgentRecord(
        name,
        network=file.stem if file in numbered_checkpoints().values() else str(file.absolute()),
        deterministic=None if base == "search" else bool(is_greedy),
        weights=weights_checksum(file),
        code=code,
        trained_heads=tuple(header.get("trained_heads", ())),
    )


def describe_as_in_release(name: str, release: int) -> AgentRecord:
    """The record of `name`, where a shipped network without a number is that of `release`."""
    record = describe(name)
    if record.shipped_network and record.lasting_name != name:
        return describe(name, f"{split_number(record.network)[0]}-{release}")
    return record


def read_records(stored: Any) -> dict[str, AgentRecord]:
    """The records in a manifest's table of agents. Raises a TypeError if that is malformed."""
    if not (isinstance(stored, Mapping) and all(isinstance(v, Mapping) for v in stored.values())):
        raise TypeError
    records = {}
    for name, entry in stored.items():
        if "sha256" in entry:  # as release 2 wrote it
            entry = {"weights": entry["sha256"], "network": entry.get("network", entry.get("path"))}
        record = AgentRecord(**{**entry, "name": name})
        texts = record.network, record.weights, record.code
        if not all(isinstance(t, str) for t in texts) or record.deterministic not in (None, 0, 1):
            raise TypeError
        records[name] = replace(record, trained_heads=tuple(record.trained_heads))
    return records


def release_1_records(names: Iterable[str]) -> dict[str, AgentRecord]:
    """What is known of the agents in a folder of release 1, which stored only their names."""
    found = {name: describe_as_in_release(name, 1) for name in names}
    return {name: record for name, record in found.items() if record.shipped_network}


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The phrases of the checksums that both know, and that differ."""
    return [key for key, value in before.items() if after.get(key, value) != value]


def shipped_network(player: object) -> str | None:
    """The shipped network that a named or recorded agent plays with, or else None."""
    if isinstance(player, AgentRecord):
        return player.shipped_network
    file = _network_file(player) if isinstance(player, str) else None
    return file.stem if file and file in numbered_checkpoints().values() else None


def training_config(player: object) -> dict[str, Any]:
    """The config that trained a named or recorded agent's network. It is empty if unknown."""
    file = None
    if isinstance(player, AgentRecord):
        file = _network_file(player.name, player.network)
    elif isinstance(player, str | os.PathLike):
        file = _network_file(os.fspath(player))
    config = file and read_header(file).get("config")
    return config if isinstance(config, dict) else {}


def warn_of_other_game(players: Iterable[Any], size: Size) -> None:
    """Warn of each named network that was trained on a game of another size, or other rules."""
    for player in players:
        text = player.name if isinstance(player, AgentRecord) else player
        if isinstance(text, str):
            warn_of_other_game([member for _, member in mixture_members(text)], size)
        config = training_config(player)
        try:
            trained = stored_size(config)
        except (KeyError, TypeError, ValueError):
            continue
        if trained != size:
            name = player.name if isinstance(player, AgentRecord) else os.fspath(player)
            warnings.warn(f"{name} was trained on {trained}, and here plays {size}", stacklevel=2)


def _network_file(name: str, network: str = "") -> Path | None:
    """The checkpoint file of a named agent, or None if it has none or the file is missing."""
    base, options = split_options(name)
    if base == "search":
        base = str(options.get("network", STRONGEST_NETWORK))
    elif code_names(base) or (base in shipped_names() and base not in shipped_checkpoints()):
        return None
    try:
        return checkpoint_file(network or base)
    except InputError:
        return None


def _describe_object(name: ObjectName) -> AgentRecord:
    """The record of an agent or a torch module that was given from Python."""
    target, digest = name.target, ""
    network = getattr(target, "network", target)
    if callable(getattr(network, "state_dict", None)) and hasattr(network, "parameters"):
        tensors = (t for t in network.state_dict().values() if hasattr(t, "detach"))
        arrays = (tensor.detach().cpu().double().numpy().tobytes() for tensor in tensors)
        digest = hashlib.sha256(b"".join(arrays)).hexdigest()
    code = code_checksum(code_name(type(target)))
    return AgentRecord(name, weights=digest, code=code)


def _file_checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
