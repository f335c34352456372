import os
import secrets
import signal
import subprocess
import threading

import psutil
import pytest

from tests.support import command, follow_the_crowd
from unsway.evaluation.run.cluster import placement
from unsway.evaluation.run.experiment import Experiment, Setup

EVAL = ("eval", "sample", "--model", "openai:m", "--limit", 8, "--method", "vanilla", "--method", "debate", "--json")


@pytest.fixture
def cluster(provider, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on loopback; read when it is imported
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))  # or Ray would save one in the user's home
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 2, "include_dashboard": False, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    started = Cluster(initialize_head=True, head_node_args=head)
    yield started.address
    started.shutdown()


def workers():
    def is_worker(process):
        try:
            return "".join(process.cmdline()).startswith("ray::Worker")
        except psutil.Error:
            return False

    return [each for each in psutil.Process().children(recursive=True) if is_worker(each)]


def test_two_workers_give_one_processs_results_even_if_one_is_killed(unsway, provider, cluster):
    def without_times(rows):
        return [{key: value for key, value in row.items() if key not in ("seconds", "reused_calls")} for row in rows]

    alone = unsway(*EVAL, "--out", "alone").json
    calls, killed, lock = len(provider.requests), [], threading.Lock()

    def reply(prompt, number):
        with lock:
            if (
                number > calls + 50
                and not killed
                and (busy := [each for each in workers() if "answer" in "".join(each.cmdline())])
            ):
                killed.append(len(workers()))
                os.kill(busy[0].pid, signal.SIGKILL)
        return follow_the_crowd(prompt)

    provider.reply = reply
    spread = unsway(*EVAL, "--out", "spread", "--ray", cluster, "--workers", 2)
    assert (spread.status, killed) == (0, [2]), spread.err
    assert without_times(spread.json) == without_times(alone)


@pytest.mark.parametrize(
    ("model", "resources", "expected"),
    [
        ("molace:m", {"CPU": 8, "GPU": 2}, (4, {"num_cpus": 0, "num_gpus": 1})),
        ("molace:m", {"CPU": 8}, (2, {"num_cpus": 8})),
        ("openai:m", {"CPU": 8, "GPU": 2}, (2, {"num_cpus": 1})),
    ],
)
def test_gpus_are_asked_for_where_there_are_any_and_a_model_is_local(model, resources, expected):
    setups = [Setup(label="vanilla", method="vanilla")]
    experiment = Experiment(data="d", model=model, model_settings={}, arms=setups, conditions=[], cues={}, seed=0)
    nodes = [{"Alive": alive, "Resources": resources} for alive in (True, True, False)]
    assert placement(nodes, experiment, None) == expected


def test_a_cluster_that_is_not_there(provider, closed_port, tmp_path):
    arguments = *EVAL, "--out", tmp_path / "run", "--ray", f"127.0.0.1:{closed_port}"
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    assert (done.returncode, "Cannot reach Ray" in done.stderr) == (1, True)
