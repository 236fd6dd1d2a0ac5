"""The rank, the run and the trace come from the innermost launcher."""

import json
import os

import pytest

from d2s_logging import shutdown, translator

CLUSTER = {"worker": ["a:1", "b:1"], "ps": ["c:1"], "chief": ["d:1"]}


def slurm(rank, step=0):
    job = {"SLURM_JOB_ID": 4711, "SLURM_NTASKS": 8}
    return job | {"SLURM_STEP_ID": step, "SLURM_PROCID": rank}


def mpi(rank, job=0):
    return {"OMPI_COMM_WORLD_RANK": rank, "PMIX_NAMESPACE": f"prterun-node-{job}@1"}


def tensorflow(rank, port=0):
    task = {"type": "worker", "index": rank}
    return {"TF_CONFIG": json.dumps({"cluster": {"worker": [f"a:{port}", "b:1"]}, "task": task})}


def kubernetes(rank, job=0):
    return {"JOB_COMPLETION_INDEX": rank, "HOSTNAME": f"train-{job}-{rank}"}


def task(**given):
    return {"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": given})}


@pytest.fixture
def record_under(monkeypatch, capsys):
    def log(variables):
        with monkeypatch.context() as patch:
            for name, value in (variables | {"D2S_SINKS": "stdout?format=json"}).items():
                patch.setenv(name, str(value))
            translator.error("here")
            shutdown()
        return json.loads(capsys.readouterr().out)

    return log


@pytest.mark.parametrize("launcher", [slurm, mpi, tensorflow, kubernetes])
def test_the_ranks_of_a_job_share_a_run_and_the_next_job_has_another(record_under, launcher):
    first, second, later = map(record_under, [launcher(0), launcher(1), launcher(1, 1)])
    assert (first["d2s.rank"], second["d2s.rank"]) == (0, 1)
    assert first["d2s.run.id"] == second["d2s.run.id"] != later["d2s.run.id"]


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        (kubernetes(1) | slurm(2), 2),
        (slurm(2) | mpi(3), 3),
        (slurm(2) | tensorflow(1), 1),
        (slurm(2) | mpi(3) | {"RANK": 5}, 5),
        ({"RANK": 5, "PADDLE_TRAINER_ID": 6, "PADDLE_LOCAL_RANK": 0}, 6),
        ({"RANK": 5, "PADDLE_TRAINER_ID": 6, "TORCHELASTIC_RUN_ID": "none"}, 5),
        (task(type="chief"), 0),
        (task(type="worker", index=1), 2),
        (task(type="ps", index="0"), 3),
        (task(type="evaluator", index=0), 4),
        (task(type="cook") | slurm(2), 2),
        *(({"TF_CONFIG": text}, None) for text in ("{", "[]", "7", '{"task": 2}')),
    ],
)
def test_the_innermost_launcher_gives_the_rank(record_under, variables, rank):
    assert record_under(variables).get("d2s.rank") == rank


def test_torchrun_on_several_machines_takes_the_run_of_the_job_around_it(record_under):
    torchrun = slurm(0) | {"TORCHELASTIC_RUN_ID": "none", "RANK": 0, "LOCAL_WORLD_SIZE": 2}
    assert record_under(torchrun | {"WORLD_SIZE": 4})["d2s.run.id"] == "slurm-4711.0"
    assert record_under(torchrun | {"WORLD_SIZE": 2})["d2s.run.id"] != "slurm-4711.0"


def test_programs_started_from_a_shell_under_slurm_are_runs_of_their_own(record_under):
    shell = slurm(0) | {"SLURM_STEP_NUM_TASKS": 1}
    assert record_under(shell)["d2s.run.id"] != record_under(shell)["d2s.run.id"]


def test_every_sinks_records_carry_the_trace_that_traceparent_names(record_under):
    trace, span = os.urandom(16).hex(), os.urandom(8).hex()
    record = record_under({"TRACEPARENT": f"00-{trace}-{span}-01"})
    assert (record["trace_id"], record["span_id"]) == (trace, span)
    for bad in ("nonsense", f"00-{'0' * 32}-{span}-01", f"ff-{trace}-{span}-01"):
        assert "trace_id" not in record_under({"TRACEPARENT": bad})
