"""Agents that play Turnover Bridge, and their evaluation.

Importing this package registers the Gymnasium environment `turnover/TurnoverBridge-v0`.
"""

import os
from typing import TYPE_CHECKING

import gymnasium
import lazy_loader

from turnover_agents.core.protocol import FORFEIT, Agent
from turnover_agents.evaluation.arena import evaluate
from turnover_agents.evaluation.results import Result
from turnover_agents.evaluation.sequential import Verdict, sequential_test
from turnover_agents.loading import load_agent, mixture
from turnover_agents.text.replies import Reply, ReplyTotals
from turnover_agents.text.reward import card_reward
from turnover_agents.text.text_agent import TextAgent
from turnover_env import __version__ as __version__

if TYPE_CHECKING:
    from turnover_agents.analysis.grading import Grade, grade
    from turnover_agents.analysis.positions import Analysis, analyze, match_equity
    from turnover_agents.evaluation.responses import best_response, exploitability
    from turnover_agents.evaluation.standings import Standings
    from turnover_agents.evaluation.tournament import tournament
    from turnover_agents.exact.cfr import cfr_plus, game_value
    from turnover_agents.inference import Hands, opponent_hands
    from turnover_agents.networks.features import FeatureEncoder
    from turnover_agents.networks.history import History, history_tokens
    from turnover_agents.networks.live_modules import save_agent
    from turnover_agents.networks.suit_network import SuitNetwork
    from turnover_agents.networks.value_network import ValueNetwork
    from turnover_agents.search.expectimax import ExpectimaxAgent
    from turnover_agents.search.sampled_deals import sample_deals
    from turnover_agents.text_env import TextEnv

# By default torch's idle threads spin, which makes work several times slower beside any other
# program. This takes effect only if torch is imported later.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

__all__ = [
    "FORFEIT",
    "Agent",
    "Analysis",
    "ExpectimaxAgent",
    "FeatureEncoder",
    "Grade",
    "Hands",
    "History",
    "Reply",
    "ReplyTotals",
    "Result",
    "Standings",
    "SuitNetwork",
    "TextAgent",
    "TextEnv",
    "ValueNetwork",
    "Verdict",
    "analyze",
    "best_response",
    "card_reward",
    "cfr_plus",
    "evaluate",
    "exploitability",
    "game_value",
    "grade",
    "history_tokens",
    "load_agent",
    "match_equity",
    "mixture",
    "opponent_hands",
    "sample_deals",
    "save_agent",
    "sequential_test",
    "tournament",
]

# These are imported on first use, since they load numba, scipy or torch.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "analysis.grading": ["Grade", "grade"],
        "analysis.positions": ["Analysis", "analyze", "match_equity"],
        "evaluation.responses": ["best_response", "exploitability"],
        "evaluation.standings": ["Standings"],
        "evaluation.tournament": ["tournament"],
        "exact.cfr": ["cfr_plus", "game_value"],
        "inference": ["Hands", "opponent_hands"],
        "networks.features": ["FeatureEncoder"],
        "networks.history": ["History", "history_tokens"],
        "networks.live_modules": ["save_agent"],
        "networks.suit_network": ["SuitNetwork"],
        "networks.value_network": ["ValueNetwork"],
        "search.expectimax": ["ExpectimaxAgent"],
        "search.sampled_deals": ["sample_deals"],
        "text_env": ["TextEnv"],
    },
)

gymnasium.register(
    "turnover/TurnoverBridge-v0",
    entry_point="turnover_agents.gym_env:TurnoverGymEnv",
    vector_entry_point="turnover_agents.gym_vector:TurnoverVectorEnv",
)
