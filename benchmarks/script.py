"""A user's script, for `runs` to time: it builds one workload and reads the result of each step.

Its arguments are the contender, the workload, the most steps and the most seconds. It prints JSON.
"""

import json
import sys
import time

import keras  # noqa: F401, since a script's own imports are no part of the race
import numpy as np
import tensorflow as tf

from benchmarks import rewrites, workloads

#: Rounding differences grow with training, so only the first steps are compared.
COMPARED_STEPS = 30


def main(contender: str, name: str, steps: int, seconds: float) -> None:
    workloads.load(name)
    start = time.time()
    if contender == "Ours":
        import tfr_expand

        tfr_expand.enable()
    step = rewrites.build(name, contender)
    clock: list[float] = []
    results = []
    while len(clock) < steps and time.time() - start < seconds:
        results.append([np.array(each).ravel()[:8].tolist() for each in tf.nest.flatten(step())])
        clock.append(time.time() - start)
    end, counters = time.time(), tfr_expand.counters() if contender == "Ours" else {}
    record = {"clock": clock, "results": results[:COMPARED_STEPS], "counters": counters, "end": end}
    print(json.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
