"""Turnover Bridge as a PettingZoo environment, and as a batch of games in numpy or torch."""

from typing import TYPE_CHECKING

import lazy_loader
import pettingzoo

from turnover_env.aec import TurnoverEnv
from turnover_env.batch import BatchEnv, BatchStep
from turnover_env.cards import card_name, parse_card
from turnover_env.errors import InputError
from turnover_env.observation import (
    LAYOUT,
    OBSERVATION_SIZE,
    OBSERVATION_VERSION,
    RULE_FLAGS,
    STATE_SIZE,
)
from turnover_env.options import GameOptions, Setup, every_layout
from turnover_env.positions import Children, Positions, Turns
from turnover_env.prompts import describe, describe_rules
from turnover_env.records.record import Record
from turnover_env.records.record_text import format_record, load_record
from turnover_env.view import Play, View, decode_observation, upgrade_observations

if TYPE_CHECKING:
    from turnover_env.torch_batch import TorchBatchEnv

__version__ = "0.4.0"  # the build and the other packages read it from here

__all__ = [
    "LAYOUT",
    "OBSERVATION_SIZE",
    "OBSERVATION_VERSION",
    "RULE_FLAGS",
    "STATE_SIZE",
    "BatchEnv",
    "BatchStep",
    "Children",
    "GameOptions",
    "InputError",
    "Play",
    "Positions",
    "Record",
    "Setup",
    "TorchBatchEnv",
    "Turns",
    "View",
    "card_name",
    "decode_observation",
    "describe",
    "describe_rules",
    "env",
    "every_layout",
    "format_record",
    "load_record",
    "parse_card",
    "raw_env",
    "upgrade_observations",
]

# Imported on first use, since it loads torch.
__getattr__ = lazy_loader.attach(__name__, submod_attrs={"torch_batch": ["TorchBatchEnv"]})[0]

# The env needs no wrappers, so PettingZoo's two customary names are the same thing.
env = raw_env = TurnoverEnv

pettingzoo.register("aec", "turnover/turnover_bridge-v0", entry_point="turnover_env:env")
