"""Any number of jobs gives the same result, and any ending leaves no process behind."""

import json
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
from filelock import FileLock

from helpers import QUICK_JUDGE, SIX, TURNOVER, needs_posix, positions, wait_until
from turnover_agents import (
    analyze,
    evaluate,
    exploitability,
    grade,
    load_agent,
    sequential_test,
    tournament,
)
from turnover_agents.parallel import workers
from turnover_agents.parallel.workers import workers_for

SAMPLER = "rollout,budget=2"
MINE = """
import os, time
from pathlib import Path
from filelock import FileLock
from turnover_agents import load_agent

# A lock ends with its process, so the test can tell whether this one is alive.
ALIVE = FileLock(f"{os.getpid()}.lock")
ALIVE.acquire()
Path(f"{os.getpid()}.loaded").touch()

class Agent:
    def __init__(self, seed, fault=""):
        self.fault = fault
        self.random = load_agent("random", seed=seed)

    def act(self, observations, masks):
        print("thinking")
        parent = min(Path().glob("*.loaded"), key=os.path.getmtime).stem
        if self.fault and parent != str(os.getpid()):
            Path("reached").touch()
            if self.fault == "raise":
                raise ZeroDivisionError
            if self.fault == "die":
                os._exit(3)
            time.sleep(600)
        time.sleep(0.05 if self.fault else 0)
        return self.random.act(observations, masks)
"""


@pytest.fixture(scope="module")
def shared():
    """Workers for many calls, since each takes seconds to start."""
    with workers_for(3) as made:
        yield made


@pytest.fixture
def started(monkeypatch):
    """The workers that have been made."""
    made = []
    worker_class = workers.WorkerProcess

    def make_worker():
        made.append(worker_class())
        return made[-1]

    monkeypatch.setattr(workers, "WorkerProcess", make_worker)
    return made


def evaluation(jobs):
    saved, done = [], []
    game = {"deals": 50, "stake": 1, "on_game": lambda *g: saved.append(g), "progress": done.append}
    result = evaluate(SAMPLER, "1*quick+1*random", jobs=jobs, **game)
    assert sum(done) == len(saved) == 100
    return result, result.games.tolist(), saved


def sequential(jobs):
    verdict = sequential_test(SAMPLER, "random", margin=0.5, deals=2000, jobs=jobs, **SIX)
    assert verdict.result.deals < 2000
    return verdict, verdict.result.games.tolist()


WORK = {
    "evaluate": evaluation,
    "sequential_test": sequential,
    "tournament": lambda jobs: tournament([SAMPLER, "quick", "random"], deals=20, jobs=jobs),
    "grade": lambda jobs: grade(SAMPLER, positions=200, jobs=jobs).losses.tolist(),
    "analyze": lambda jobs: analyze(positions(4, 40)[0], QUICK_JUDGE, jobs=jobs).margin.tobytes(),
    "exploitability": lambda jobs: exploitability(SAMPLER, samples=100, jobs=jobs, **SIX),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WORK)
def test_a_function_gives_the_same_result_with_workers(name, shared, monkeypatch):
    given = []
    real_start = workers.WorkerProcess.start

    def recording_start(*arguments):
        given.append(arguments)
        real_start(*arguments)

    monkeypatch.setattr(workers.WorkerProcess, "start", recording_start)
    alone = WORK[name](1)
    assert not given
    assert WORK[name](shared) == alone and given


@pytest.mark.slow
def test_a_command_gives_the_same_output_with_workers(run, started):
    assert run("eval", "greedy", "random", "--deals", 2, "--save-games", "games").exit_code == 0
    outputs = {}
    for jobs in 1, 2:
        flags = "--jobs", jobs
        reviewed = run("analyze", "games", "--agent", QUICK_JUDGE, "--json", *flags).stdout
        run("data", SAMPLER, "random", "--games", 70, "--out", f"{jobs}.h5", *flags)
        prompt_flags = "--prompts", "--judge", QUICK_JUDGE
        run("data", *prompt_flags, "--games", 50, "--out", f"{jobs}.jsonl", *flags)
        with h5py.File(f"{jobs}.h5") as file:
            arrays = [file[name][:].tobytes() for name in file]
        outputs[jobs] = json.loads(reviewed), arrays, Path(f"{jobs}.jsonl").read_bytes()
    assert outputs[1] == outputs[2] and len(started) == 3


def test_pieces_have_the_same_deals_and_seeds_of_their_own():
    def decks(agent):
        found = {}

        def keep(deal, seat, record):
            found[deal] = record.rounds[0].deck

        evaluate(agent, "greedy", deals=300, on_game=keep, **SIX)
        return found

    Seeded.seeds.clear()
    assert decks(f"{__name__}:Seeded") == decks("greedy")
    assert len(set(Seeded.seeds)) == 2 * 3  # two seats in three pieces


class Seeded:
    seeds = []  # noqa: RUF012

    def __init__(self, seed):
        self.seeds.append(seed)

    def act(self, observations, masks):
        return masks.argmax(axis=1)


class Remembering(Seeded):
    def start_games(self, games, options):
        pass

    def act(self, observations, masks, games):
        return masks.argmax(axis=1)


def test_objects_and_agents_with_a_memory_stay_here(started):
    Seeded.seeds.clear()
    evaluate(f"{__name__}:Remembering", SAMPLER, deals=300, jobs=4, **SIX)
    assert len(Seeded.seeds) == 2
    evaluate(load_agent("random"), SAMPLER, deals=40, jobs=4, **SIX)
    tournament([f"{__name__}:Remembering", SAMPLER], deals=40, jobs=4, **SIX)
    assert not started


@pytest.mark.parametrize(("seconds", "expected"), [(0.01, 0), (2.0, 3)])
def test_by_default_only_long_work_starts_processes(monkeypatch, seconds, expected):
    class Instant:
        is_done = True

        def __init__(self):
            made.append(self)

        def start(self, function, work, piece):
            self.result = lambda: piece

        def messages(self):
            return []

        def close(self, kill):
            pass

    def work(piece, report):
        now[0] += seconds
        report(0)
        return piece

    now = [0.0]
    made = []
    monkeypatch.setattr(workers, "WorkerProcess", Instant)
    monkeypatch.setattr(workers, "available_cores", lambda: 4)
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda seconds: None)
    monkeypatch.setattr(workers, "time", clock)
    with workers_for(None) as pool:
        assert list(pool.map(work, range(100))) == list(range(100))
    assert len(made) == expected


@pytest.mark.parametrize("jobs", [0, 1025, 1.5])
def test_a_wrong_number_of_jobs_is_refused(jobs):
    with pytest.raises(ValueError, match="jobs"):
        evaluate("greedy", "random", deals=1, jobs=jobs)


def is_alive(lock):
    try:
        with FileLock(lock, timeout=0):
            return False
    except TimeoutError:
        return True


def start(folder, *words):
    (folder / "mine.py").write_text(MINE)
    command = [*TURNOVER, *map(str, words), "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, encoding="utf-8", **pipes)


def assert_all_ended(folder):
    assert len(list(folder.glob("*.loaded"))) == 2
    wait_until(lambda: not any(map(is_alive, folder.glob("*.lock"))), 10)


@pytest.mark.slow
def test_what_an_agent_prints_in_a_worker_stays_out_of_the_json(tmp_path):
    process = start(tmp_path, "eval", "mine:Agent", "greedy", "--deals", 300, "--json")
    output, errors = process.communicate()
    assert json.loads(output)["results"][0]["deals"] == 300 and "thinking" in errors
    assert_all_ended(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "ZeroDivisionError"), ("die", "a worker process")]
)
def test_a_failing_worker_ends_the_command_with_the_cause(tmp_path, fault, cause):
    process = start(tmp_path, "eval", f"mine:Agent,fault={fault}", "greedy", "--deals", 100_000)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and cause in errors
    assert_all_ended(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [pytest.param("interrupt", marks=needs_posix), "kill"])
def test_a_stopped_tournament_keeps_its_finished_pairings_and_no_process(tmp_path, ending):
    words = "tournament", "greedy", "random", "mine:Agent,fault=hang", "--deals", 2000, "--out", "t"
    with start(tmp_path, *words) as process:
        wait_until(lambda: (tmp_path / "reached").exists() and any(tmp_path.glob("t/*/*.npy")))
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.kill()
        errors = process.communicate(timeout=60)[1]
    if ending == "interrupt":
        assert process.returncode == 130 and "--resume" in errors and "Traceback" not in errors
    assert len(list(tmp_path.glob("t/pairings/*.npy"))) == 1
    assert_all_ended(tmp_path)
