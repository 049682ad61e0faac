"""Writing Harbor tasks and experiments on them."""

import os
import socket
from pathlib import Path

import psutil
import pytest
import uvloop

from alphadiana.benchmarks.registry import BenchmarkRegistry
from alphadiana.sandboxes.registry import SandboxRegistry
from alphadiana.scorers.registry import ScorerRegistry

TASKS = Path(__file__).with_name("tasks")
IMAGE = "python:3.12"
# An agent that does what its instruction says, if that is a shell script.
OBEDIENT = {"name": "command", "config": {"command": ["bash", "-c", 'eval "$(cat)"']}}
REWARD = "/logs/verifier/reward.txt"


def outer_address():
    """An address of this machine that a private network reaches."""
    addresses = (a for card in psutil.net_if_addrs().values() for a in card)
    own = [a.address for a in addresses if a.family == socket.AF_INET and a.address[:4] != "127."]
    if not (own and os.access("/dev/net/tun", os.W_OK)):
        pytest.skip("needs /dev/net/tun, and an address beside loopback")
    return own[0]


def passes_if(condition):
    return f"if {condition}; then echo 1; else echo 0; fi > {REWARD}"


def write_task(folder, script="true", test=f"echo 1 > {REWARD}", toml="", *, image=IMAGE, **files):
    """`toml` begins within the [environment] table. `files` go in the environment folder."""
    for name in ("tests", "environment"):
        (folder / name).mkdir(parents=True)
    named = f'docker_image = "{image}"\nworkdir = "/app"\n' if image else ""
    (folder / "task.toml").write_text(f"[environment]\nallow_internet = false\n{named}{toml}\n")
    (folder / "instruction.md").write_text(script)
    (folder / "tests" / "test.sh").write_text(f"#!/bin/bash\n{test}\n")
    for name, text in files.items():
        (folder / "environment" / name).write_text(text)
    return folder


def on_tasks(agent, sandbox, tasks=TASKS, run_id="test", **config):
    return {
        "run_id": run_id,
        "agent": {"name": agent} if isinstance(agent, str) else agent,
        "benchmark": {"name": "harbor", "config": {"tasks_dir": str(tasks), **config}},
        "max_concurrent": 3,
        **({"sandbox": sandbox} if sandbox else {}),
    }


def preflight(config):
    """What an experiment's `act` job does before its first attempt."""
    benchmark, sandbox = config["benchmark"], config["sandbox"]
    tasks = BenchmarkRegistry.create(benchmark["name"], benchmark["config"]).load()
    scorer = ScorerRegistry.create(benchmark["name"], {})
    scorer.sandbox = SandboxRegistry.create(sandbox["name"], sandbox["config"])
    scorer.sandbox.prepare(tasks)
    uvloop.run(scorer.preflight(tasks))


def by_task(project, run="test"):
    return {record["task_id"]: record for record in project.records(run)}


def verdicts(project, run="test"):
    return {name: record["correct"] for name, record in by_task(project, run).items()}


def explained(project, run="test"):
    keys = ("correct", "rationale", "raw_output", "metadata", "error")
    lines = ((name, *map(record.get, keys)) for name, record in by_task(project, run).items())
    return "\n".join(map(str, lines))
