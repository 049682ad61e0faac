"""Whole replies against their labels. The cases in cases/ are model-written and model-labelled."""

import json
from functools import cache
from pathlib import Path

import pytest

from alphadiana.benchmarks.registry import BenchmarkRegistry
from alphadiana.records import Task
from alphadiana.scorers.base import Submission
from alphadiana.scorers.registry import ScorerRegistry
from tests.support import shared_data

SCORERS = {
    "math": "math_verify",
    "integer": "numeric",
    "choice": "choice",
    "text": "exact_match",
    "imo": "imo_verify",
}


@cache
def scorer(name):
    return ScorerRegistry.create(name, {})


def accepts(name, reference, message):
    task = Task("t", "problem", reference)
    scorer(name).check_task(task)
    return scorer(name).score(task, Submission(message)).correct


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("cases/*.jsonl")), ids=lambda path: path.stem
)
def test_verdicts_agree_with_the_labels(path):
    """`missed` marks a right answer in a form that is known not to be read."""
    cases = lines(path)
    wrong = [
        case
        for case in cases
        if accepts(SCORERS[case["kind"]], case["reference"], case["output"]) != case["correct"]
    ]
    assert wrong == [case for case in cases if case.get("missed")]
    assert all(case["correct"] for case in wrong)


@pytest.mark.parametrize(
    ("benchmark", "file", "field", "count", "exceptions"),
    [
        ("math500", "math500.jsonl", "solution", 500, []),
        ("aime", "aime2024.jsonl", "reference_solution", 30, []),
        ("aime", "aime2025.jsonl", "reference_solution", 30, ["aime_aime25-14"]),  # it is empty
        ("gsm8k", "gsm8k_test.jsonl", "answer", 1319, []),
    ],
)
def test_a_reference_solution_matches_only_its_own_answer(
    benchmark, file, field, count, exceptions
):
    path = shared_data(file)
    source = BenchmarkRegistry.create(benchmark, {"path": str(path)})
    tasks, solutions = source.load(), [row[field] for row in lines(path)]
    assert len(tasks) == count
    refused, confused = [], []
    for place, (task, solution) in enumerate(zip(tasks, solutions, strict=True)):
        if not accepts(source.scorer, task.reference, solution):
            refused.append(task.task_id)
        same = (task.reference, f"x={task.reference}")
        other = next(t for t in tasks[place:] + tasks if t.reference not in same)
        if accepts(source.scorer, other.reference, solution):
            confused.append((task.reference, other.reference))
    assert (refused, confused) == (exceptions, [])


def test_real_gsm8k_solutions_get_their_authors_verdicts():
    agreements = [
        accepts("numeric", row["ground_truth"].rpartition("A: ")[2], attempt["solution"])
        == attempt["is_correct"]
        for row in lines(shared_data("gsm8k_model_solutions.jsonl"))
        for attempt in row.values()
        if isinstance(attempt, dict)
    ]
    assert agreements == [True] * 5276
