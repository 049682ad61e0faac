"""Exports SWE-bench's predictions file, which its own harness and its leaderboard read."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from alphadiana.analysis.results import Results
from alphadiana.scorers.by_tests.swe_bench import PATCH, patch_of
from alphadiana.util.files import replacing


def write(results: Results, target: Path) -> Iterator[Path]:
    """Write a file per sample number. A sample with no diff gets an empty one, so it counts."""
    folder = results.folder
    names = {
        task_id: task.grading["instance"]["instance_id"]
        for task_id, task in folder.tasks.items()
        if task.grading and "instance" in task.grading
    }
    history = folder.history(grades=False)
    for sample_id in range(results.folder.manifest.num_samples if names else 0):
        path = target / f"predictions{f'_{sample_id}' if sample_id else ''}.jsonl"
        with replacing(path) as file:
            for task_id, name in names.items():
                attempts, patch = history.get((task_id, sample_id)), ""
                if attempts and (last := attempts[-1]).status == "completed":
                    patch = patch_of(folder.file(last, PATCH), folder.transcript(last).answer)
                line = {"instance_id": name, "model_name_or_path": results.run_id}
                file.write(msgspec.json.encode(line | {"model_patch": patch}) + b"\n")
        yield path
