"""An example of every kind of agent, and the plain loop that each place is compared with."""

import inspect
import json
import zlib
from collections import Counter

import numpy as np

from helpers import SIX
from turnover_agents import load_agent
from turnover_agents.core import kinds
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.seat import ONE_SLOT
from turnover_agents.loading import _shipped_factory
from turnover_env import GameOptions

# A kind that is missing here is played under its own name, with the least budget.
_EXAMPLES = {
    kinds.LLM: "llm,model=last,base_url=http://127.0.0.1:9/v1,concurrency=1,log=calls.jsonl",
    kinds.POLICY: "quick",
    kinds.VALUE: "expectimax,budget=2",
    kinds.OWN_AGENT: "quick,agent=crossing.players:LeastLikely",
    kinds.FACTORY: "crossing.players:Highest",
    kinds.MIXTURE: "0.5*expert+0.5*quick",
    kinds.MODULE: "quick",
    kinds.OBJECT: "expert",
}


def name_of(kind):
    """The name of the example, or of the agent that it is made from."""
    if kind in _EXAMPLES:
        return _EXAMPLES[kind]
    has_budget = "budget" in inspect.signature(_shipped_factory(kind)).parameters
    return f"{kind.name},budget=2" if has_budget else kind.name


def example(kind):
    if kind == kinds.OBJECT:
        return load_agent(name_of(kind))
    return load_agent(name_of(kind)).network if kind == kinds.MODULE else name_of(kind)


class Highest:
    """A user's agent."""

    def __init__(self, seed=None):
        pass

    def act(self, observations, masks):
        return 51 - masks[:, ::-1].argmax(axis=1)


class LeastLikely:
    """A user's agent around a network."""

    def __init__(self, network, seed=None):
        self.policy = load_agent(network)

    def act(self, observations, masks):
        chances = self.policy.probabilities(observations, masks)
        return np.where(masks, np.log(chances + 1e-9).round(1), np.inf).argmin(axis=1)


class Other(Highest):
    """The other player. It notes its plays, so that they are not taken for the agent's."""

    plays = Counter()  # noqa: RUF012

    def act(self, observations, masks):
        cards = masks.argmax(axis=1)
        self.plays.update(zip((row.tobytes() for row in observations), cards.tolist(), strict=True))
        return cards


class FakeOpenAI:
    """Stands in for the client of a server, whose model plays the last of its legal cards."""

    def __init__(self, **settings):
        pass

    def post(self, path, body, cast_to):
        prompt = body["messages"][0]["content"]
        card = prompt.split("legal cards are ")[1].splitlines()[0].split()[-1]
        return json.dumps({"choices": [{"message": {"content": card}}]})


def seeded_by_observation(act):
    """An agent's `act`, whose random choices depend on each row alone, and not on its batch."""

    def row_by_row(self, observations, masks):
        cards = []
        for row, mask in zip(np.asarray(observations), np.asarray(masks), strict=True):
            self.seed(zlib.crc32(row.tobytes()))
            cards.extend(act(self, row[None], mask[None]))
        return np.array(cards, np.int64)

    return row_by_row


class PlainLoop:
    """Asks a fresh agent for one card at a time. It is never told the rules of the game."""

    def __init__(self, spec, reward):
        self.agent = load_agent(spec, seed=0)
        if spec.kind == kinds.NASH:
            self.agent.start_games(ONE_SLOT, GameOptions(episode="round", reward=reward, **SIX))

    def act(self, observations, masks):
        pairs = zip(observations, masks, strict=True)
        return np.array([self.agent.act(row[None], mask[None])[0] for row, mask in pairs])

    def probabilities(self, observations, masks):
        if hasattr(self.agent, "probabilities"):
            return self.agent.probabilities(observations, masks)
        return np.eye(52)[self.act(observations, masks)]


def plain_loops(kind, reward="tricks"):
    """One loop, or one for each member of a mixture."""
    return [PlainLoop(leaf, reward) for leaf in parse(name_of(kind)).leaves()]
