"""A run's `run.json`: its launches, and the agents and code that went into it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from turnover_agents.core import store
from turnover_agents.core.agent_record import AgentRecord, changes, read_records
from turnover_agents.core.older_formats.manifests import upgraded_run
from turnover_env.errors import InputError
from turnover_train.config.files import load_config

MANIFEST = store.RUN.manifest_name
CONFIG = "config.toml"


@dataclass(frozen=True)
class Inputs:
    """The agents, code and files that a config names. They may change while their names do not."""

    agents: dict[str, AgentRecord] = field(default_factory=dict)
    # The keys are phrases for messages, such as "the weights of 'quick'".
    checksums: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.agents | other.agents, self.checksums | other.checksums)

    def checksums_of(self, *names: str) -> dict[str, str]:
        """The checksums that belong to the inputs with these names."""
        endings = tuple(f" of {name!r}" for name in names)
        return {key: value for key, value in self.checksums.items() if key.endswith(endings)}


@dataclass(frozen=True)
class Manifest:
    """The content of a `run.json`."""

    # One for each start or resumption, with the `step` at which it began and its `checksums`.
    launches: list[dict[str, Any]]
    agents: dict[str, AgentRecord]

    def inputs(self, step: int) -> Inputs:
        """What went into the first `step` steps.

        If an input was edited between two launches, its checksums are joined by `+`.
        """
        versions: dict[str, list[str]] = {}
        for launch, following in pairwise([*self.launches, {"step": step}]):
            # A launch left nothing in the run if the next one began at the same step or before.
            if launch["step"] < min(following["step"], step):
                for key, checksum in launch["checksums"].items():
                    versions.setdefault(key, []).append(checksum)
        checksums = {key: "+".join(dict.fromkeys(values)) for key, values in versions.items()}
        return Inputs(self.agents if step else {}, checksums)


def refuse_changes(expected: Inputs, now: Inputs) -> None:
    """Raise an InputError unless a sweep's run has the same inputs as its other runs."""
    changed = changes(expected.checksums, now.checksums)
    if changed:
        raise InputError(
            f"{changed[0]} has changed since the sweep began, and one comparison cannot hold both: "
            "put the old file back and resume the sweep, or start it in a new folder"
        )


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the run in `folder`, which any release may have written."""
    return store.RUN.read(folder, partial(_parse_manifest, folder))


def write_manifest(
    folder: Path, launches: list[Mapping[str, Any]], agents: Mapping[str, AgentRecord]
) -> None:
    """Replace the manifest of the run in `folder`."""
    records = {name: record.to_dict() for name, record in agents.items()}
    store.RUN.write(folder, {"launches": launches, "agents": records})


def _parse_manifest(folder: Path, content: dict[str, Any]) -> Manifest:
    content = upgraded_run(content, partial(_config_keys, folder))
    # The conversions raise an error for a damaged value.
    launches = [
        {**launch, "step": int(launch["step"]), "checksums": dict(launch["checksums"])}
        for launch in content["launches"]
    ]
    return Manifest(launches, read_records(content["agents"]))


def _config_keys(folder: Path) -> dict[str, Any]:
    """The keys of the run's config. There are none if it was stopped before it wrote that."""
    path = folder.absolute() / CONFIG
    return load_config(path).model_dump() if path.exists() else {}
