"""Times each update of the tests by default and as with --no-compile: `make speed-updates`.

The time includes recording and giving up. It is a benchmark, so pytest does not collect it.
"""

import sys
import time

import torch
from random_updates import random_case
from update_cases import PLAIN, REPLAYED, start

CALLS = 5000  # the updates of an off-policy run of as many steps
BLOCK = 250  # the two take turns, so that both meet the same machine
LIMIT = 1.5


def ratio(case):
    steps = [start(case, compiled)[0] for compiled in (True, False)]
    seconds = [0.0, 0.0]
    for first in range(0, CALLS, BLOCK):
        for side, step in enumerate(steps):
            started = time.process_time()
            for n in range(first, first + BLOCK):
                step(n)
            seconds[side] += time.process_time() - started
    return seconds[0] / seconds[1]


if __name__ == "__main__":
    torch.set_num_threads(1)
    cases = REPLAYED | {name: case for name, (case, _) in PLAIN.items()}
    cases |= {f"generated {seed}": random_case(seed) for seed in range(20)}
    for case in cases.values():  # loads the kernels, and whatever PyTorch imports on first use
        start(case, compiled=True)[0](0)
    ratios = {}
    for name in sys.argv[1:] or cases:
        ratios[name] = ratio(cases[name])
        print(f"{ratios[name]:5.2f}  {name}", flush=True)
    print(f"The default takes at most {max(ratios.values()):.2f} times as long as --no-compile.")
    sys.exit(max(ratios.values()) > LIMIT)
