"""The record of an agent: its name, and checksums of the weights and code that it had.

Runs, tournaments, games and exported models store it, so that a name cannot change its meaning
unnoticed.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_spec import AgentSpec, parse
from turnover_agents.core.checkpoint_files import (
    GENERAL_NETWORK,
    STRONGEST_NETWORK,
    find_checkpoint,
    is_shipped,
    numbered_checkpoints,
    shipped_checkpoints,
    split_number,
    with_number,
)
from turnover_agents.core.checkpoint_header import read_header, trained_game, weights_checksum
from turnover_agents.core.code_files import code_checksum
from turnover_agents.core.files import file_digest
from turnover_env.errors import InputError
from turnover_env.options import STANDARD_SETUP, Setup
from turnover_env.text_files import user_path

# If an option of a user's factory names such a file, that file counts as the agent's weights.
_WEIGHTS_FILE = re.compile(r".+\.(safetensors|pt|pth|ckpt|bin|zip|onnx|npy|npz|pkl)", re.IGNORECASE)
_MOST_CANDIDATES = 4096  # combinations of shipped networks that are tried for one stored name


@dataclass(frozen=True)
class AgentRecord:
    """An agent as it was when the record was made. `load_agent` loads those weights, or refuses.

    A checksum is "" if the agent has no such part, or if an earlier release did not store it.
    """

    spec: AgentSpec  # files store only its text, as `name`
    network: str = ""  # a shipped network with its number, or the absolute path of a checkpoint
    deterministic: bool | None = None  # whether its network plays its likeliest card
    weights: str = ""  # a SHA-256
    code: str = ""  # a SHA-256 of the user's source files
    trained_heads: tuple[str, ...] = ()  # those of its network's value heads that were trained
    nash_reward: str = ""  # what `nash` plays for, if an earlier release chose that differently

    @property
    def name(self) -> str:
        """The agent's source and options, as the user gave them."""
        return self.spec.text

    @property
    def shipped_networks(self) -> str | None:
        """The shipped networks that it plays with, such as `champion-1` or `quick-2+champion-2`."""
        shipped = [
            name for name in self.spec.networks(STANDARD_SETUP) if name in numbered_checkpoints()
        ]
        return joined(shipped)

    @property
    def lasting_name(self) -> str:
        """`name` with its shipped networks' numbers, so that it means the same in any release."""
        return self.spec.spelled_out()

    @property
    def short_checksum(self) -> str:
        """One checksum of its weights, code and way of playing.

        It is "" if it has neither weights nor code, or if `lasting_name` already identifies them.
        """
        all_shipped = all(
            name in numbered_checkpoints() for name in self.spec.networks(STANDARD_SETUP)
        )
        if self.network and all_shipped:
            return ""
        if not (self.weights or self.code):
            return ""
        return _digest(json.dumps([self.weights, self.code, self.deterministic]))[:16]

    def checksums(self) -> dict[str, str]:
        """The known checksums of the parts that may change while the name stays the same.

        The keys are phrases for messages, such as "the weights of 'quick'".
        """
        way = {None: "", True: "deterministic", False: "sampling"}[self.deterministic]
        parts = {"weights": self.weights, "code": self.code, "way of playing": way}
        return {f"the {part} of {self.name!r}": value for part, value in parts.items() if value}

    def located(self) -> "AgentRecord":
        """Find the recorded weights, and return a new record of the agent that plays with them.

        Its code may have changed since this record was made.

        Raises:
            InputError: Neither the name nor the recorded network leads to those weights.
        """
        spec = self.spec.with_nash_reward(self.nash_reward)
        problem = "cannot be found"
        for networks in islice(self._candidate_networks(), _MOST_CANDIDATES):
            current = _make_record(spec.with_networks(networks, STANDARD_SETUP))
            plays_alike = self.deterministic in (None, current.deterministic)
            has_same_weights = self.weights in ("", current.weights)
            if plays_alike and has_same_weights:
                return replace(current, nash_reward=self.nash_reward)
            if current.weights:
                problem = "have changed"
        raise InputError(
            f"the weights of agent {self.name!r} {problem} since it first played here: "
            "put the old ones back, or start in a new folder"
        )

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON values, which `read_records` reads back."""
        keys = [field.name for field in fields(self) if field.name != "spec"]
        return {"name": self.name} | {key: getattr(self, key) for key in keys}

    def _candidate_networks(self) -> Iterator[list[str]]:
        """Each list of networks that the name may have meant, with its current meaning first."""
        choices: list[list[str]] = []  # for each of the agent's networks
        for leaf in self.spec.leaves():
            for option, name in leaf.own_networks(STANDARD_SETUP).items():
                candidates = [with_number(name)]
                if self.network and not choices:  # a record names only the first network
                    candidates.append(self.network)
                if option not in leaf.options:  # the default network depends on the game
                    candidates += _numbered_networks(STRONGEST_NETWORK, GENERAL_NETWORK)
                else:
                    candidates += _numbered_networks(name)
                choices.append(list(dict.fromkeys(candidates)))
        return map(list, product(*choices))


def describe_agent(player: Any, setup: Setup = STANDARD_SETUP) -> AgentRecord:
    """The record of anything that `parse` takes, for games of `setup`. This imports no code."""
    spec = parse(player)
    networks = [with_number(name) for name in spec.networks(setup)]
    return _make_record(spec.with_networks(networks, setup))


def read_records(stored: Any) -> dict[str, AgentRecord]:
    """The records in a table of `to_dict` results by name. Raises a TypeError if it is damaged."""
    if not isinstance(stored, Mapping):
        raise TypeError("the records of its agents are not a table")
    return {name: _read_record(name, entry) for name, entry in stored.items()}


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The keys that are in both tables of checksums, with different values."""
    return [key for key, value in before.items() if key in after and after[key] != value]


def training_config(network: str) -> dict[str, Any]:
    """The config that trained the checkpoint of this name. It is empty if that is unknown."""
    file = find_checkpoint(network)
    config = read_header(file).get("config") if file else None
    return config if isinstance(config, dict) else {}


def joined(parts: Iterable[str]) -> str | None:
    """The distinct networks or rewards, joined by `+` as in a result. None if there are none."""
    return "+".join(dict.fromkeys(parts)) or None


def games_of_runs(names: Iterable[str]) -> dict[str, Setup]:
    """For each of the user's own networks in these agents, the game that it was trained for.

    A network is left out if its game is unknown, or if it was trained for every game.
    """
    games = {}
    for name in names:
        for network in parse(name).networks(STANDARD_SETUP):
            if network in shipped_checkpoints():
                continue
            if game := trained_game(training_config(network)):
                games[network] = game
    return games


def _numbered_networks(*families: str) -> list[str]:
    """Every numbered name of these shipped networks, such as `quick-1` for `quick`."""
    return [name for name in numbered_checkpoints() if split_number(name)[0] in families]


def _read_record(name: str, entry: Any) -> AgentRecord:
    damaged = TypeError(f"the record of agent {name!r} is damaged")
    if not isinstance(entry, Mapping):
        raise damaged
    values = {key: value for key, value in entry.items() if key != "name"}
    record = AgentRecord(parse(name), **values)
    texts = record.network, record.weights, record.code, record.nash_reward
    if not all(isinstance(text, str) for text in texts):
        raise damaged
    if record.deterministic not in (None, False, True):
        raise damaged
    return replace(record, trained_heads=tuple(record.trained_heads))


def _make_record(spec: AgentSpec) -> AgentRecord:
    """The record of an agent whose networks have been decided by `with_networks`."""
    if spec.target is not None:
        code = code_checksum(type(spec.target))
        return AgentRecord(spec, weights=_object_checksum(spec.target), code=code)
    if spec.members:
        return _mixture_record(spec)
    if spec.kind.calls_server:
        return AgentRecord(spec)
    code = "".join(code_checksum(name) for name in spec.code_names())
    found = [find_checkpoint(name) for name in spec.networks(STANDARD_SETUP)]
    files = [file for file in found if file]
    if files:
        return _checkpoint_record(spec, files, code)
    weights = _checksum_of_weight_files(spec) if code else ""
    return AgentRecord(spec, weights=weights, code=code)


def _mixture_record(spec: AgentSpec) -> AgentRecord:
    members = [_make_record(member) for member in spec.members]
    weights = [f"{member.weights}{member.deterministic}" for member in members if member.weights]
    code = "".join(member.code for member in members)
    return AgentRecord(spec, weights=_digest("".join(weights)), code=code)


def _checkpoint_record(spec: AgentSpec, files: list[Path], code: str) -> AgentRecord:
    """The record of an agent that plays with the checkpoints `files`. The first is its main one."""
    main_file = files[0]
    header = read_header(main_file)
    deterministic = None
    if spec.is_network:
        by_default = header.get("network", {}).get("deterministic")
        deterministic = bool(spec.options.get("deterministic") or by_default)
    checksums = [_network_checksum(file) for file in files]
    return AgentRecord(
        spec,
        network=main_file.stem if is_shipped(main_file) else str(main_file.absolute()),
        deterministic=deterministic,
        weights=checksums[0] if len(checksums) == 1 else _digest("".join(checksums)),
        code=code,
        trained_heads=tuple(header.get("trained_heads") or ()),
    )


def _checksum_of_weight_files(spec: AgentSpec) -> str:
    """The checksums of the files of weights that the options of a user's factory name."""
    names = [value for value in spec.options.values() if _WEIGHTS_FILE.fullmatch(str(value))]
    paths = [user_path(name) for name in names]
    return "".join(file_digest(path) for path in paths if path.is_file())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest() if text else ""


_cached_checksum = cache(weights_checksum)


def _network_checksum(file: Path) -> str:
    # A user's file may be replaced at any time, but a shipped one never changes.
    return _cached_checksum(file) if is_shipped(file) else weights_checksum(file)


def _object_checksum(target: Any) -> str:
    """The checksum of a torch module's weights, or of an agent's `network`. Otherwise it is ""."""
    network = getattr(target, "network", target)
    is_module = callable(getattr(network, "state_dict", None)) and hasattr(network, "parameters")
    if not is_module:
        return ""
    digest = hashlib.sha256()
    for value in network.state_dict().values():
        if hasattr(value, "detach"):  # a module's extra state need not be a tensor
            digest.update(value.detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()
