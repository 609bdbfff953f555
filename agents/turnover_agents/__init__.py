"""Players of Turnover Bridge, and the arena that scores them."""

from turnover_agents.arena import evaluate
from turnover_agents.loading import load_agent
from turnover_agents.protocol import Agent
from turnover_agents.results import Result

__all__ = ["Agent", "Result", "evaluate", "load_agent"]
