"""Converts the manifests of older runs and tournaments, with their records of agents.

| Release | What its manifests stored of an agent |
|---|---|
| 1 | Only its name. |
| 2 | A checksum under `sha256`, and its checkpoint under `network` or `path`. |
| 3 | The current record without `nash_reward`, since `nash` chose its reward differently. |

The functions that upgrade a manifest take and return JSON values.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from turnover_agents.core import kinds
from turnover_agents.core.agent_record import AgentRecord, describe_agent, read_records
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.checkpoint_files import numbered_checkpoints
from turnover_env.options import STANDARD_SETUP

_Entries = dict[str, Any]  # the stored records of agents, by name


def describe_as_in_release(name: str, release: int) -> AgentRecord:
    """The record of `name`, where a shipped network without a number is that of `release`."""
    spec = parse(name)
    networks = []
    # Until release 3, `search` had the full game's default network in every game.
    for network in spec.networks(STANDARD_SETUP):
        numbered = f"{network}-{release}"
        networks.append(numbered if numbered in numbered_checkpoints() else network)
    return describe_agent(spec.with_networks(networks, STANDARD_SETUP))


def upgraded_run(
    manifest: Mapping[str, Any], read_config: Callable[[], Mapping[str, Any]]
) -> dict[str, Any]:
    """A run's manifest of any release, with the current keys.

    `read_config` returns the keys of the run's config, or nothing if the run has no config. It is
    called only if the manifest lacks something.
    """
    if "agents" in manifest:
        entries = _upgraded_entries(manifest["agents"])
    else:
        config = read_config()
        names = [*config.get("opponents", ()), *config.get("eval_opponents", ())]
        entries = _release_1_entries(names)
    if manifest["format_version"] == 2 and any(map(_includes_nash, entries)):
        reward = "tricks" if read_config().get("reward") == "tricks" else "win"
        entries = _with_nash_reward(entries, reward)
    # Before format 2 a launch did not list its checksums. Only those of the agents are known.
    checksums: dict[str, str] = {}
    for record in read_records(entries).values():
        checksums |= record.checksums()
    launches = [
        {**launch, "checksums": launch.get("checksums", checksums)}
        for launch in manifest["launches"]
    ]
    return {**manifest, "launches": launches, "agents": entries}


def upgraded_tournament(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A tournament's manifest of any release, with the current `records` and `prompt_version`."""
    stored = manifest.get("records", manifest.get("weights"))  # release 2 had the second key
    if stored is None:
        entries = _release_1_entries(manifest["agents"])
    else:
        entries = _upgraded_entries(stored)
    if manifest["format_version"] < 4:
        entries = _with_nash_reward(entries, "win")
    return {"prompt_version": 1, **manifest, "records": entries}


def _release_1_entries(names: Iterable[str]) -> _Entries:
    """The records of the agents with shipped networks. Nothing is known of the other agents."""
    records = {name: describe_as_in_release(name, 1) for name in names}
    return {name: record.to_dict() for name, record in records.items() if record.shipped_networks}


def _upgraded_entries(entries: _Entries) -> _Entries:
    """`entries`, with those of release 2 under the current keys."""
    upgraded = {**entries}
    for name, entry in entries.items():
        if "sha256" in entry:
            network = entry.get("network", entry.get("path"))
            upgraded[name] = {"weights": entry["sha256"], "network": network}
    return upgraded


def _with_nash_reward(entries: _Entries, reward: str) -> _Entries:
    """`entries`, in which `nash` goes on playing for `reward`."""
    return {
        name: {**entry, "nash_reward": reward} if _includes_nash(name) else entry
        for name, entry in entries.items()
    }


def _includes_nash(name: str) -> bool:
    return any(leaf.kind == kinds.NASH for leaf in parse(name).leaves())
