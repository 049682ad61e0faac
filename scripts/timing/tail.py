"""Heavy-tailed latency: the whole command against an ideal shared queue."""

import heapq
import random
from collections.abc import Iterator

import httpx

from scripts.timing import common

SAMPLES, IN_FLIGHT = 6000, 1024


def ideal_seconds(latencies: list[float]) -> float:
    free_at = [0.0] * IN_FLIGHT
    for latency in latencies:
        heapq.heapreplace(free_at, free_at[0] + latency)
    return max(free_at)


def rows() -> Iterator[list[object]]:
    for seed in range(3):
        rng = random.Random(seed)
        latencies = [round(min(10, rng.lognormvariate(1, 0.7)), 3) for _ in range(SAMPLES)]
        with common.endpoint("--tokens", 200) as url, common.scratch() as folder:
            common.write_tasks(folder, SAMPLES, [f"[[sleep {seconds}]]" for seconds in latencies])
            model = {"stream": False, "capture_logprobs": False}
            wall = common.timed(
                common.run_command(folder, url, model, max_concurrent=IN_FLIGHT), folder
            ).wall
            common.check_all_correct(folder, SAMPLES)
            peak = httpx.get(url.replace("/v1", "/ledger"), trust_env=False).json()["peak_open"]
        ideal = ideal_seconds(latencies)
        yield [seed, f"{ideal:.1f} s", f"{wall:.1f} s", f"{wall / ideal:.2f}", peak]


def main() -> None:
    common.print_table(["seed", "ideal queue", "whole command", "ratio", "most in flight"], rows())


if __name__ == "__main__":
    main()
