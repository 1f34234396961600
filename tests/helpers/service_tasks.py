"""CartPole, with things that happen at a fixed step of a run and so need no race to set up.

The tasks keep their tallies in the folder that the variable TALLIES names.
"""

import os
import signal
import threading
import time
from pathlib import Path

import gymnasium
import psutil
from bench_helpers import wait_for
from gymnasium.envs.classic_control import CartPoleEnv

EVENT_STEP = 150  # planning takes fewer steps than this, so only training reaches it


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


class Eventful(CartPoleEnv):
    def __init__(self, event):
        super().__init__()
        self.event, self.steps = globals()[event], 0

    def step(self, action):
        self.steps += 1
        if self.steps == EVENT_STEP:
            self.event()
        return super().step(action)


for event in (
    raise_error,
    die,
    leave_thread,
    interrupt,
    interrupt_simulator,
    kill_owner,
    kill_worker,
    stand_by,
    meet,
):
    name = event.__name__
    gymnasium.register(f"{name}-v0", Eventful, max_episode_steps=20, kwargs={"event": name})
