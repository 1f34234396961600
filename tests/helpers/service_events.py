"""An algorithm in which things happen at a fixed step, so that they need no race to set up.

The events keep their tallies in the folder that the variable TALLIES names.
"""

import os
import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from bench_helpers import wait_for
from policybench.algorithms import a2c

from policybench.training.policies import stochastic_policy
from policybench.training.rollouts import Collector

EVENT_STEP = 150


def tally(name):
    return len(list(Path(os.environ["TALLIES"]).glob(f"{name}-*")))


def count(name):
    Path(os.environ["TALLIES"], f"{name}-{os.getpid()}").touch()


def owner():
    """The command or Dask worker that started the server from which this run was forked."""
    return psutil.Process().parent().parent()


def raise_error():
    raise RuntimeError("the simulator gave up")


def die():
    """Leaves a process behind, which keeps all of the run's connections open."""
    command = owner()
    if os.fork() == 0:
        for descriptor in psutil.Process().open_files():
            os.close(descriptor.fd)
        wait_for(lambda: not command.is_running() or tally("released"))
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)


def leave_thread():
    threading.Thread(target=time.sleep, args=(3600,)).start()


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def interrupt_simulator():
    interrupt()
    raise BrokenPipeError("the same signal has ended the simulator")


def kill_owner():
    owner().kill()


def kill_worker():
    """The first two times, it waits until the bystander is on the worker too."""
    kills = tally("kill")
    wait_for(lambda: kills >= 2 or tally("bystander") > kills)
    count("kill")
    kill_owner()
    os._exit(1)


def stand_by():
    """Goes down with the worker the first two times, as if their machine had crashed."""
    kills = tally("kill")
    if kills < 2:
        worker = owner()
        count("bystander")
        wait_for(lambda: not worker.is_running())
        os._exit(1)


def meet():
    """Goes on only when two runs are training at once."""
    count("met")
    wait_for(lambda: tally("met") >= 2)


@dataclass(frozen=True)
class Config(a2c.Config):
    event: str = ""  # the name of one of the functions above


def train(config, run):
    collector = Collector(run, stochastic_policy(run.task, config), config)
    for _ in run.iterations():
        collector.collect(EVENT_STEP // 3)
        run.log(entropy=1)
        if run.step == EVENT_STEP:
            globals()[config.event]()
