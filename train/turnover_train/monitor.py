"""Measures a network's strength while it trains."""

from turnover_agents.arena import play_pairs
from turnover_agents.network import SuitNetwork
from turnover_agents.network_agent import NetworkAgent
from turnover_env.dealing import derive_seed
from turnover_train.config import Config

# The same deals for every run and every measurement, so that curves compare. `evaluate` never
# deals them, so watching a curve cannot tune anything on the deals of a final result.
_DEALS = derive_seed("monitor")


def strength(network: SuitNetwork, config: Config) -> dict[str, float]:
    """Margin and share in rounds against each of `eval_opponents`, by tag."""
    figures = {}
    for opponent in config.eval_opponents:
        agent = NetworkAgent(network, seed=0)
        result = play_pairs(
            agent, opponent, deals=config.eval_deals, episode="round", stream=_DEALS
        )
        figures[f"margin/{opponent}"] = result.margin
        figures[f"share/{opponent}"] = result.share
        figures[f"margin_low/{opponent}"], figures[f"margin_high/{opponent}"] = result.margin_ci
    return figures
