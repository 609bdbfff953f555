"""A run's `run.json`: its launches, and the agents and code that went into it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_record import (
    AgentRecord,
    changes,
    read_records,
    release_1_records,
    with_nash_reward,
)
from turnover_agents.core.files import write_atomically
from turnover_env.errors import InputError
from turnover_train.config.files import load_config

FORMAT_VERSION = 3  # adds `nash_reward` to the agents' records
MANIFEST, CONFIG = "run.json", "config.toml"


@dataclass(frozen=True)
class Inputs:
    """What a config names, and may change under the same name."""

    agents: dict[str, AgentRecord] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)  # by phrases that end in "of 'NAME'"

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.agents | other.agents, self.checksums | other.checksums)

    def checksums_of(self, *names: str) -> dict[str, str]:
        endings = tuple(f" of {name!r}" for name in names)
        return {key: value for key, value in self.checksums.items() if key.endswith(endings)}


@dataclass(frozen=True)
class Manifest:
    launches: list[dict[str, Any]]
    agents: dict[str, AgentRecord]

    def inputs(self, step: int) -> Inputs:
        """What went into the first `step` steps. The checksums of edited code are joined."""
        found: dict[str, dict[str, None]] = {}
        for launch, following in pairwise([*self.launches, {"step": step}]):
            if launch["step"] < min(following["step"], step):
                for key, value in launch["checksums"].items():
                    found.setdefault(key, {})[value] = None
        agents = self.agents if step else {}
        return Inputs(agents, {key: "+".join(values) for key, values in found.items()})


def refuse_changes(expected: Inputs, now: Inputs) -> None:
    """Raises an InputError unless a sweep's run has the inputs of its other runs."""
    for part in changes(expected.checksums, now.checksums):
        raise InputError(
            f"{part} has changed since the sweep began, and one comparison cannot hold both: put "
            "the old file back and resume the sweep, or start it in a new folder"
        )


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) in range(1, FORMAT_VERSION + 1):
            agents = read_records(stored["agents"]) if "agents" in stored else _release_1(folder)
            if version == 2 and any("nash" in name for name in agents):
                agents = with_nash_reward(agents, _release_3_nash_reward(folder))
            # Before version 2, a launch did not list its checksums.
            known = {k: v for record in agents.values() for k, v in record.checksums().items()}
            launches = [
                {
                    **launch,
                    "step": int(launch["step"]),
                    "checksums": dict(launch.get("checksums", known)),
                }
                for launch in stored["launches"]
            ]
            return Manifest(launches, agents)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not the record of a turnover-bridge run") from None
    raise InputError(
        f"{folder} has run format version {version}, and this release reads up to "
        f"{FORMAT_VERSION}: upgrade turnover-bridge"
    )


def write_manifest(
    folder: Path, launches: list[Mapping[str, Any]], agents: Mapping[str, AgentRecord]
) -> None:
    records = {name: record.to_dict() for name, record in agents.items()}
    stored = {"format_version": FORMAT_VERSION, "launches": launches, "agents": records}
    write_atomically(folder / MANIFEST, f"{json.dumps(stored, indent=2)}\n".encode())


def _release_1(folder: Path) -> dict[str, AgentRecord]:
    if not (folder / CONFIG).exists():
        return {}
    config = load_config(folder.absolute() / CONFIG)
    return release_1_records([*config.opponents, *config.eval_opponents])


def _release_3_nash_reward(folder: Path) -> str:
    config = folder.absolute() / CONFIG
    return "tricks" if config.exists() and load_config(config).reward == "tricks" else "win"
