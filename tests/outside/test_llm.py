import json
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from helpers import SIX, contents, wait_until
from outside.chat_servers import Server, completion, uneven_model
from turnover_agents import grade, load_agent

SIZE = [word for key, value in SIX.items() for word in (f"--{key.replace('_', '-')}", value)]


@pytest.fixture
def key(monkeypatch, tmp_path):
    """A new one for each test, since a process remembers which server has had a key."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TURNOVER_LLM_KEY", secrets.token_hex(8))
    return os.environ["TURNOVER_LLM_KEY"]


@pytest.fixture
def server(key):
    with closing(Server()) as made:
        yield made


@pytest.fixture
def other():
    with closing(Server()) as made:
        yield made


def fail_after(server, calls, failure):
    """Returns the list of the prompts that the server goes on to answer."""
    answered = []

    def answer(prompt):
        if len(answered) >= calls:
            return failure
        answered.append(prompt)
        return uneven_model(prompt)

    server.answer = answer
    return answered


def keys_seen(server):
    return {headers.get("Authorization") for headers, _ in server.requests}


@pytest.mark.parametrize("status", [500, 200])
def test_an_evaluation_outlasts_a_failing_server(server, key, run, tmp_path, status):
    words = ["random", "greedy", "--deals", 12, *SIZE]
    whole = json.loads(run("eval", f"{server.agent},log=a.jsonl", *words, "--json").stdout)
    needed = len(server.requests)
    assert needed == sum(result["agent_replies"]["calls"] for result in whole["results"])
    paid = fail_after(server, needed - 9, ({"error": {"message": f"no credit for {key}"}}, status))
    failed = run("eval", server.agent, *words)
    assert failed.exit_code == 1 and "no credit for [key]" in failed.stderr
    more, again = fail_after(server, 99, None), server.agent + failed.stderr.split()[-1]
    assert json.loads(run("eval", again, *words, "--json").stdout)["results"] == whole["results"]
    assert len(paid) + len(more) == needed
    table = run("eval", again, *words).stdout
    assert "agent's forfeits" in table and f"{100 * needed:,}" in table and ",max_tokens=N" in table
    assert not any(key.encode() in data for data in contents(tmp_path).values())


def test_a_passing_fault_is_neither_scored_nor_logged(server):
    answers = iter([completion("Answer: 2C", "error"), "<html>Bad gateway</html>"])
    expected = grade(f"{server.agent},log=a.jsonl", positions=3)
    server.answer = lambda prompt: next(answers, None) or uneven_model(prompt)
    found = grade(f"{server.agent},log=b.jsonl,retries=2", positions=3)
    assert (found.kinds, found.replies) == (expected.kinds, expected.replies)
    calls = [json.loads(line) for line in Path("b.jsonl").read_text().splitlines()]
    assert len(calls) == found.replies.calls and found.replies.served_models == ["m-2027"]
    assert {(call["reasoning"], call["prompt_tokens"]) for call in calls} == {("Answer: 2C", 100)}
    assert {call["finish_reason"] for call in calls} <= {"stop", "length", "content_filter"}


def test_request_options_and_a_system_prompt_are_passed_on(server):
    grade(server.agent, positions=1)
    assert server.requests[0][1].keys() == {"model", "messages"}
    options = (
        'max_completion_tokens=9,reasoning_effort=low,seed=4,reasoning={effort="low",exclude=true},'
        'stop=["a","b"],top_k=5,min_tokens=1,system="Be brief, x=1",deterministic=true'
    )
    grade(f"{server.agent},{options}", positions=1)
    sent = server.requests[-1][1]
    assert sent.pop("messages")[0] == {"role": "system", "content": "Be brief, x=1"}
    assert sent == {
        "model": "m", "max_completion_tokens": 9, "reasoning_effort": "low", "seed": 4, "top_k": 5,
        "reasoning": {"effort": "low", "exclude": True}, "stop": ["a", "b"], "min_tokens": 1,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("base_url=localhost", "an address"),
        ("base_url=http://localhost:port", "an address"),
        ("base_url=http://a:sk-secret@localhost", "put any key"),
        ("api_key=sk-secret", "put the key in"),
        ("key_variable=sk-secret", "environment variable that is set"),
        ("temprature=0", "Did you mean 'temperature'"),
        ("stream=true", "one whole reply"),
        ("timeout=0", "above 0"),
        ("user=2027-01-01", "JSON values"),
        ("resume=true", "needs the log"),
    ],
)
def test_a_bad_option_is_refused_and_shows_no_key(server, option, message):
    with pytest.raises(ValueError, match=message) as refusal:
        load_agent(f"{server.agent},{option}")
    assert "sk-secret" not in str(refusal.value)


def test_a_log_answers_only_for_the_same_server_and_request(server, other):
    logged = "log=calls.jsonl,resume=true,key_variable=none"
    for change in "", ",temperature=0", ",system=Hi", ",model=n":
        before = len(server.requests)
        calls = grade(f"{server.agent},{logged}{change}", positions=2).replies.calls
        grade(f"{server.agent},{logged}{change},timeout=50,concurrency=1", positions=2)
        assert len(server.requests) == before + calls
    assert grade(f"{other.agent},{logged}", positions=2).replies.calls == len(other.requests)


@pytest.mark.parametrize("command", [["eval"], ["tournament"], ["tournament", "--isolate"]])
@pytest.mark.parametrize("second", ["", ",key_variable=TURNOVER_LLM_KEY"])
def test_the_default_key_goes_to_one_server(server, other, run, command, second):
    result = run(*command, server.agent, other.agent + second, "--deals", 2, *SIZE)
    assert result.exit_code == 2 and "Which is it for?" in result.stderr
    assert not server.requests and not other.requests


def test_an_agent_that_was_loaded_first_does_not_send_a_disputed_key(server, other, key):
    first = load_agent(server.agent)
    for _ in range(2):
        with pytest.raises(ValueError, match="Which is it for"):
            load_agent(other.agent)
    with pytest.raises(OSError, match="Which is it for"):
        grade(first, positions=1)
    grade(f"{other.agent},key_variable=TURNOVER_LLM_KEY", positions=1)
    assert not server.requests and keys_seen(other) == {f"Bearer {key}"}


@pytest.mark.parametrize(("variable", "sent"), [("OTHER_KEY", "Bearer other"), ("none", None)])
def test_a_server_gets_only_what_was_given_for_it(
    server, other, key, run, monkeypatch, variable, sent
):
    monkeypatch.setenv("OTHER_KEY", "other")
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    headers = "Authorization: Bearer private\nX-Team: private\nUser-Agent: private"
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", headers)
    second = f"{other.agent},key_variable={variable}"
    assert run("eval", server.agent, second, "--deals", 4, *SIZE).exit_code == 0
    assert (keys_seen(server), keys_seen(other)) == ({f"Bearer {key}"}, {sent})
    assert "private" not in str(server.requests + other.requests)


def test_a_redirect_is_not_followed(server, other):
    server.answer = lambda prompt: ("", 307, {"Location": f"{other.url}/chat/completions"})
    with pytest.raises(OSError, match="failed with"):
        grade(server.agent, positions=1)
    assert not other.requests


@pytest.mark.parametrize("isolation", [[], ["--time-limit", 60]])
def test_a_stopped_tournament_pays_for_no_call_twice(server, run, isolation):
    words = ["tournament", server.agent, "random", "--deals", 6, *SIZE]
    whole, needed = json.loads(run(*words, "--json").stdout), len(server.requests)
    paid = fail_after(server, needed - 4, completion("", "error"))
    stopped = run(*words, *isolation, "--out", "t")
    assert stopped.exit_code == 1
    more = fail_after(server, 99, None)
    advice = shlex.split(re.search("Continue with: turnover (.*)", stopped.stderr)[1])
    resumed = json.loads(run(*advice, "--json").stdout)
    assert len(paid) + len(more) == needed
    if not isolation:  # an isolated `random` is asked one game at a time
        assert resumed["results"] == whole["results"]


def test_a_tournament_does_not_mix_two_prompts(server, run):
    words = ["tournament", server.agent, "--out", "t"]
    assert run(*words, "greedy", "--deals", 2, *SIZE).exit_code == 0
    manifest = json.loads((file := Path("t/tournament.json")).read_text())
    assert manifest.pop("prompt_version") == 2
    file.write_text(json.dumps(manifest | {"format_version": 3}))
    assert run(*words, "--resume").exit_code == 0
    assert "version 1 of the prompt" in run(*words, "random", "--resume").stderr


def test_a_hanging_server_meets_the_timeout_or_ctrl_c(server):
    release = threading.Event()
    server.answer = lambda prompt: release.wait(60) and uneven_model(prompt)
    with pytest.raises(OSError, match=r"did not answer within timeout=0\.1 seconds"):
        grade(f"{server.agent},timeout=0.1,retries=0", positions=1)
    server.requests.clear()
    command = [sys.executable, "-m", "turnover_cli", "grade", f"{server.agent},concurrency=3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(server.requests) == 3)
            process.send_signal(signal.SIGINT)
            waiting = next(line for line in process.stderr if "Waiting" in line)
            assert f"m at {server.url} that are under way (3)" in waiting
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130 and ",resume=true" in process.stderr.read()
        finally:
            release.set()
            process.kill()
