"""A tool for GradBench: it answers one JSON message a line, from stdin to stdout.

    echo '{"id": 0, "kind": "define", "module": "hello"}' | python benchmarks/gradbench_tool.py

Each function runs once before it is timed, so that the times leave out compiling.
"""

import json
import os
import sys
import time
from typing import Any

import numpy as np
from gradbench_problems import load


def evaluate(module: str, function: str, given: Any) -> dict[str, Any]:
    problem = load(module)
    if function not in problem.FUNCTIONS:
        raise ValueError(f"{module} has no function {function!r}, only {list(problem.FUNCTIONS)}")
    compiled, args = problem.FUNCTIONS[function], problem.read(given)
    demands = given if isinstance(given, dict) else {}
    runs, nanoseconds = max(demands.get("min_runs", 1), 1), demands.get("min_seconds", 0) * 1e9
    result, times = compiled(*args), []
    while len(times) < runs or nanoseconds > 0:
        del result  # freeing it is no part of the next run
        start = time.perf_counter_ns()
        result = compiled(*args)
        times.append(time.perf_counter_ns() - start)
        nanoseconds -= times[-1]
    return {
        "output": problem.write(function, result) if hasattr(problem, "write") else result,
        "timings": [{"name": "evaluate", "nanoseconds": elapsed} for elapsed in times],
    }


def answer(message: dict[str, Any]) -> dict[str, Any]:
    try:
        match message["kind"]:
            case "start":
                return {"tool": "letrec"}
            case "define":
                load(message["module"])
                return {"success": True}
            case "evaluate":
                found = evaluate(message["module"], message["function"], message["input"])
                return {"success": True, **found}
    except Exception as error:
        return {"success": False, "error": f"{type(error).__name__}: {error}"}
    return {}


def main() -> None:
    os.environ["LETREC_TIERS"] = "0"
    for number, line in enumerate(sys.stdin.buffer, 1):
        if line.strip():
            try:
                message = json.loads(line)
                reply = {"id": message["id"], **answer(message)}
            except (ValueError, KeyError, TypeError) as error:
                sys.exit(f"line {number} is not a JSON object with an id: {error}")
            print(json.dumps(reply, default=np.ndarray.tolist), flush=True)


if __name__ == "__main__":
    main()
