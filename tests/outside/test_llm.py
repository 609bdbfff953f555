import json
import threading

import pytest
from flask import Flask, request
from werkzeug.serving import make_server

from helpers import SIX, contents

KEY = "secret-key-1234"
SIZE = [word for key, value in SIX.items() for word in (f"--{key.replace('_', '-')}", value)]


@pytest.fixture
def server(monkeypatch):
    """A scripted server. It fails once it has answered `limit` calls."""
    monkeypatch.setenv("TURNOVER_LLM_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    app = Flask(__name__)
    app.calls, app.limit = [], None

    @app.post("/v1/chat/completions")
    def complete():
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        if len(app.calls) == app.limit:
            return {"error": {"message": f"no credit for {KEY}"}}, 500
        app.calls.append(prompt := request.json["messages"][0]["content"])
        reply = "Hmm." if "Your hand: AS" in prompt else prompt.split("legal cards are ")[1][:2]
        return {"choices": [{"message": {"role": "assistant", "content": reply}}]}

    web = make_server("127.0.0.1", 0, app)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    app.agent = f"llm,model=m,base_url=http://127.0.0.1:{web.port}/v1,retries=1,concurrency=1"
    yield app
    web.shutdown()


def test_an_evaluation_outlasts_a_failing_server_and_keeps_the_key_secret(server, run, tmp_path):
    words = ["random", "--deals", 12, *SIZE]
    whole = run("eval", f"{server.agent},log=whole.jsonl", *words, "--json")
    needed, server.calls, server.limit = len(server.calls), [], 10
    failed = run("eval", server.agent, *words)
    assert failed.exit_code == 1 and "no credit for [key]" in failed.stderr
    server.limit, again = None, server.agent + failed.stderr.split("add ")[-1].strip()
    resumed = run("eval", again, *words, "--json")
    results = [json.loads(each.stdout)["results"][0] for each in (whole, resumed)]
    assert len(server.calls) == needed and results[0] == results[1] and results[0]["forfeits"]
    assert "agent's forfeits" in run("eval", again, *words).stdout
    assert not any(KEY.encode() in data for data in contents(tmp_path).values())


def test_a_failing_server_stops_an_isolated_tournament(server, run):
    server.limit = 0
    result = run("tournament", server.agent, "random", "--deals", 2, "--time-limit", 60)
    assert result.exit_code == 1 and "service behind" in result.stderr
