import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from outside.chat_servers import Server, completion
from turnover_agents import grade


@pytest.fixture
def server():
    with closing(Server()) as made:
        yield made


def inspect_eval(server, folder, positions):
    """The log of `inspect eval`. Its telemetry is off unless a variable turns it on."""
    words = f"eval turnover_agents/exam --model openai-api/local/m -T positions={positions}".split()
    words += "--log-format json --display none --log-dir logs".split()  # noqa: SIM905
    variables = {k: v for k, v in os.environ.items() if not k.startswith("INSPECT_")}
    variables |= {"LOCAL_BASE_URL": server.url, "LOCAL_API_KEY": "none"}
    variables["XDG_DATA_HOME"] = str(folder)
    program = Path(sys.executable).with_name("inspect")
    subprocess.run([program, *words], cwd=folder, env=variables, timeout=200, check=False)
    (log,) = (folder / "logs").glob("2*.json")
    return json.loads(log.read_text())


def test_inspect_gives_the_prompts_and_the_score_of_grade(server, tmp_path):
    def take_messages():
        messages = sorted(
            json.dumps(sent["messages"], sort_keys=True) for _, sent in server.requests
        )
        server.requests.clear()
        return messages

    found = grade(f"{server.agent},key_variable=none,log={tmp_path}/calls.jsonl", positions=60)
    expected, log = take_messages(), inspect_eval(server, tmp_path, 60)
    assert take_messages() == expected and log["eval"]["task_version"] == 2
    means = {each["name"]: each["metrics"]["mean"]["value"] for each in log["results"]["scores"]}
    assert means.pop("tricks_lost") == pytest.approx(found.kinds["all"].loss)
    assert {cause: round(60 * mean) for cause, mean in means.items()} == found.replies.forfeits
    assert found.forfeits > 5


def test_under_inspect_a_fault_of_the_server_is_not_scored(server, tmp_path):
    server.answer = lambda prompt: completion("Answer: AS", "error")
    log = inspect_eval(server, tmp_path, 2)
    assert log["status"] == "error" and server.requests
