"""A tab of the card table, as its requests to the server."""

from helpers import QUICK_JUDGE, random_record, wait_until
from turnover_cli.table import coach, server
from turnover_cli.table.human_game import HumanGame
from turnover_cli.table.opponents import Opponent
from turnover_cli.table.page_state import PageState
from turnover_env import format_record


class Page:
    """One tab. It names the record of the last state that it was given."""

    def __init__(self, folder, agent="greedy", opened=None, judge=QUICK_JUDGE, **terms):
        opponent, self.file, self.address = Opponent(agent, 0), folder / "game.txt", {}
        if opened:
            (first := folder / "opened.txt").write_text(format_record(opened))
        else:
            first = HumanGame(random_record(1, 0, **terms), 0, opponent, self.file)
        self.app = server.make_app(PageState(opponent, coach.Coach(judge), first))
        self.client = self.app.test_client()

    @property
    def state(self):
        return self.open(**self.address).json

    def open(self, **address):
        answer = self.client.post("/api/open", json={k: str(v) for k, v in address.items()})
        if answer.json["mode"] != "none":
            self.address = answer.json["address"]
        return answer

    def get(self, name, **query):
        return self.client.get(f"/api/{name}", query_string=self.shown() | query)

    def post(self, action, **body):
        answer = self.client.post(f"/api/{action}", json=self.shown() | body)
        self.address = answer.json.get("address", self.address)
        return answer

    def finish_round(self):
        while legal := self.state["frame"]["legal"]:
            self.post("play", card=legal[0])

    def shown(self):
        return {"version": self.state["version"], **self.address}

    def awaited(self, name, **query):
        """The answer to a request that first reports its progress."""
        wait_until(lambda: "progress" not in self.get(name, **query).json)
        return self.get(name, **query).json
