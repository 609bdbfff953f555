"""The one record of what an agent is. Runs, tournaments, games and exported models store it."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from turnover_agents.core import kinds
from turnover_agents.core.agent_spec import AgentSpec, parse
from turnover_agents.core.checkpoint_files import (
    GENERAL_NETWORK,
    STRONGEST_NETWORK,
    find_checkpoint,
    numbered_checkpoints,
    shipped_checkpoints,
    split_number,
    with_number,
)
from turnover_agents.core.checkpoint_header import read_header, trained_game, weights_checksum
from turnover_agents.core.code_files import code_checksum
from turnover_agents.core.files import file_digest
from turnover_env.errors import InputError
from turnover_env.size import FULL, Size
from turnover_env.text_files import user_path

# An option of a user's factory that names such a file counts as its weights.
_WEIGHTS_FILE = re.compile(r".+\.(safetensors|pt|pth|ckpt|bin|zip|onnx|npy|npz|pkl)", re.IGNORECASE)
_MOST_CANDIDATES = 4096  # combinations of shipped networks that are tried for one stored name


@dataclass(frozen=True)
class AgentRecord:
    """What an agent was when it was described. `load_agent` loads those weights, or refuses.

    A checksum is "" if the agent has no such part, or if an earlier release did not store it.
    """

    spec: AgentSpec  # files store only its text, as `name`
    network: str = ""  # a shipped network with its number, or the absolute path of a checkpoint
    deterministic: bool | None = None  # whether its network plays its likeliest card
    weights: str = ""  # a SHA-256
    code: str = ""  # a SHA-256 of the user's source files
    trained_heads: tuple[str, ...] = ()
    nash_reward: str = ""  # what `nash` plays for, if an earlier release chose that differently

    @property
    def name(self) -> str:
        """Its source and options, as the user gave them."""
        return self.spec.text

    @property
    def shipped_networks(self) -> str | None:
        """The shipped networks that it plays with, such as `champion-1` or `quick-2+champion-2`."""
        shipped = [name for name in self.spec.networks(FULL) if name in numbered_checkpoints()]
        return joined(shipped)

    @property
    def lasting_name(self) -> str:
        """`name` with its shipped networks' numbers, so that it means the same in any release."""
        return self.spec.spelled_out()

    @property
    def short_checksum(self) -> str:
        """One checksum of all that `lasting_name` leaves open, or "" if that is nothing."""
        is_shipped = all(name in numbered_checkpoints() for name in self.spec.networks(FULL))
        if (self.network and is_shipped) or not (self.weights or self.code):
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
        problem, spec = "cannot be found", self.spec.with_nash_reward(self.nash_reward)
        for networks in islice(self._candidate_networks(), _MOST_CANDIDATES):
            now = _record_of(spec.with_networks(networks, FULL))
            is_same = self.deterministic in (None, now.deterministic)
            if is_same and self.weights in ("", now.weights):
                return replace(now, nash_reward=self.nash_reward)
            problem = "have changed" if now.weights else problem
        raise InputError(
            f"the weights of agent {self.name!r} {problem} since it first played here: "
            "put the old ones back, or start in a new folder"
        )

    def to_dict(self) -> dict[str, Any]:
        """JSON values, which `read_records` reads back."""
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"name": stored.pop("spec").text, **stored}

    def _candidate_networks(self) -> Iterator[list[str]]:
        """What the name's networks mean today, and then all else that they may have meant."""
        meanings: list[dict[str, None]] = []
        for leaf in self.spec.leaves():
            for option, name in leaf.own_networks(FULL).items():
                families = [name] if name in shipped_checkpoints() else []
                if option not in leaf.options:  # a default, which depends on the game
                    families = [STRONGEST_NETWORK, GENERAL_NETWORK]
                numbered = [n for n in numbered_checkpoints() if split_number(n)[0] in families]
                recorded = [self.network] if self.network and not meanings else []
                meanings.append(dict.fromkeys([with_number(name), *recorded, *numbered]))
        return map(list, product(*meanings))


def describe(player: Any, size: Size = FULL) -> AgentRecord:
    """The record of anything that `parse` takes, for games of `size`. This imports nothing."""
    spec = parse(player)
    return _record_of(spec.with_networks(list(map(with_number, spec.networks(size))), size))


def describe_as_in_release(name: str, release: int) -> AgentRecord:
    """The record of `name`, where a shipped network without a number is that of `release`."""
    spec, numbered = parse(name), numbered_checkpoints()
    # Until release 3, `search` had the same default network in every game.
    names = [
        f"{network}-{release}" if f"{network}-{release}" in numbered else with_number(network)
        for network in spec.networks(FULL)
    ]
    return _record_of(spec.with_networks(names, FULL))


def read_records(stored: Any) -> dict[str, AgentRecord]:
    """The records in a manifest's table of agents. Raises a TypeError if that is malformed."""
    if not (isinstance(stored, Mapping) and all(isinstance(v, Mapping) for v in stored.values())):
        raise TypeError
    records = {}
    for name, entry in stored.items():
        if "sha256" in entry:  # as release 2 wrote it
            entry = {"weights": entry["sha256"], "network": entry.get("network", entry.get("path"))}
        values = {key: value for key, value in entry.items() if key != "name"}
        record = AgentRecord(parse(name), **values)
        texts = record.network, record.weights, record.code, record.nash_reward
        if not all(isinstance(t, str) for t in texts) or record.deterministic not in (None, 0, 1):
            raise TypeError
        records[name] = replace(record, trained_heads=tuple(record.trained_heads))
    return records


def release_1_records(names: Iterable[str]) -> dict[str, AgentRecord]:
    """What is known of the agents in a folder of release 1, which stored only their names."""
    found = {name: describe_as_in_release(name, 1) for name in names}
    return {name: record for name, record in found.items() if record.shipped_networks}


def with_nash_reward(records: Mapping[str, AgentRecord], reward: str) -> dict[str, AgentRecord]:
    """Stored `records`, in which `nash` goes on playing for `reward`, as it did in release 3."""
    return {
        name: replace(record, nash_reward=reward)
        if any(leaf.kind == kinds.NASH for leaf in record.spec.leaves())
        else record
        for name, record in records.items()
    }


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The phrases of the checksums that both know, and that differ."""
    return [key for key, value in before.items() if after.get(key, value) != value]


def training_config(network: str) -> dict[str, Any]:
    """The config that trained the checkpoint of this name. It is empty if unknown."""
    file = find_checkpoint(network)
    config = file and read_header(file).get("config")
    return config if isinstance(config, dict) else {}


def joined(parts: Iterable[str]) -> str | None:
    """Networks or rewards as a result names them: each once, joined by `+`. None if empty."""
    return "+".join(dict.fromkeys(parts)) or None


def games_of_runs(names: Iterable[str]) -> dict[str, Size]:
    """The game that each of the user's own networks in these agents was trained for, if one."""
    networks = (network for name in names for network in parse(name).networks(FULL))
    games = {
        network: trained_game(training_config(network))
        for network in networks
        if network not in shipped_checkpoints()
    }
    return {network: game for network, game in games.items() if game}


def _record_of(spec: AgentSpec) -> AgentRecord:
    """The record of an agent whose networks are settled."""
    if spec.target is not None:
        code = code_checksum(type(spec.target))
        return AgentRecord(spec, weights=_object_checksum(spec.target), code=code)
    if members := [_record_of(member) for member in spec.members]:
        weights = "".join(f"{each.weights}{each.deterministic}" for each in members if each.weights)
        return AgentRecord(spec, weights=_digest(weights), code="".join(m.code for m in members))
    if spec.kind.calls_server:
        return AgentRecord(spec)
    code, options = "".join(map(code_checksum, spec.code_names())), spec.options
    files = [file for name in spec.networks(FULL) if (file := find_checkpoint(name))]
    if not files:
        paths = [user_path(v) for v in options.values() if _WEIGHTS_FILE.fullmatch(str(v))]
        weights = "".join(file_digest(path) for path in paths if code and path.is_file())
        return AgentRecord(spec, weights=weights, code=code)
    header, checksums = read_header(files[0]), list(map(_network_checksum, files))
    is_greedy = options.get("deterministic") or header.get("network", {}).get("deterministic")
    is_shipped = files[0] in numbered_checkpoints().values()
    return AgentRecord(
        spec,
        network=files[0].stem if is_shipped else str(files[0].absolute()),
        deterministic=bool(is_greedy) if spec.is_network else None,
        weights=_digest("".join(checksums)) if checksums[1:] else checksums[0],
        code=code,
        trained_heads=tuple(header.get("trained_heads") or ()),
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest() if text else ""


_shipped_checksum = cache(weights_checksum)


def _network_checksum(file: Path) -> str:
    is_shipped = file in numbered_checkpoints().values()
    return _shipped_checksum(file) if is_shipped else weights_checksum(file)


def _object_checksum(target: Any) -> str:
    """The checksum of a torch module's weights, or of an agent's `network`. Otherwise it is ""."""
    network = getattr(target, "network", target)
    if not (callable(getattr(network, "state_dict", None)) and hasattr(network, "parameters")):
        return ""
    tensors = (t for t in network.state_dict().values() if hasattr(t, "detach"))
    arrays = (tensor.detach().cpu().double().numpy().tobytes() for tensor in tensors)
    return hashlib.sha256(b"".join(arrays)).hexdigest()
