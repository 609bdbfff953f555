import pytest

from turnover_agents.core.name_syntax import parse_value
from turnover_agents.parallel.slurm_options import checked_options, cpus_of_job


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [("120", 120), ("02:00:00", 120), ("2:00:01", 121), ("90:30", 91), ("1-12", 2160),
     ("1-0:5", 1445), ("2-00:00:30", 2881), ("UNLIMITED", 0)],
)  # fmt: skip
def test_time_takes_slurms_formats(typed, minutes):
    assert checked_options({"time": parse_value(typed)})["time"] == minutes


@pytest.mark.parametrize(
    "options",
    [
        {"time": "2h"}, {"time": 1.5}, {"time": 1}, {"nodes": 2}, {"ntasks-per-node": 4},
        {"use_srun": False}, {"cpus_per_task": "many"}, {"setup": 3}, {"srun_args": "-n2"},
        {"mem": "4G", "mem_per_cpu": "1G"}, {"cpus_per_task": 2, "cpus_per_gpu": 2},
        {"mem_per_gpu": "4G", "additional_parameters": {"mem": 0}},
        {"additional_parameters": {"time": "5:00"}},
        {"additional_parameters": {"no_requeue": True}},
    ],
    ids=str,
)  # fmt: skip
def test_an_option_that_cannot_be_honoured_is_refused(options):
    with pytest.raises(ValueError, match=r"Slurm|must be"):
        checked_options(options)


@pytest.mark.parametrize(
    "given", [{"cpus_per_gpu": 4}, {"additional_parameters": {"cpus-per-gpu": 4}}]
)
def test_the_default_cpus_give_way_to_those_for_each_gpu(given):
    options = checked_options(given, cpus=2)
    assert "cpus_per_task" not in options and cpus_of_job(options) == 4
    assert cpus_of_job(checked_options({}, cpus=2)) == 2
