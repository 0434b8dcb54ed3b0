"""`make bench`: the CPU figures of docs/performance.md. Run it on an idle machine.

Usage: python -m benchmarks.run [BENCHMARK...]
"""

import os
from collections.abc import Callable, Iterator

from benchmarks import baseline, commands
from benchmarks.workspace import GO1_TASK, parse_selection

BENCHMARKS: dict[str, Callable[[], Iterator[str]]] = {
    "faults": baseline.measure_fault_overhead,
    "short-jobs": baseline.measure_short_jobs,
    "throughput": lambda: baseline.measure_throughput(GO1_TASK, 16, iterations=6, rounds=5),
    "commands": commands.measure_commands,
    "scheduler": commands.measure_scheduler,
    "long-logs": commands.measure_long_logs,
    "check-and-eval": commands.measure_check_and_eval,
}

if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for name in parse_selection(BENCHMARKS):
        print(name)
        for line in BENCHMARKS[name]():
            print(" ", line, flush=True)
