"""Makes and steps single copies of a task, either in this process or in a process for each.

A task's process imports this package, so nothing here may import PyTorch, which takes seconds.

    definitions.py       a task as plain data: its id, arguments, wrappers and repeat
    building.py          builds a copy from a definition
    action_repeat.py     takes each action several times
    arguments.py         finds misspelt arguments in one
    packages.py          knows which package an id comes from
    deepmind_control.py  the DeepMind Control Suite as Gymnasium tasks
    simulator.py         one copy of a task, wherever it runs
    info_values.py       measures success, cost and the like from `info`
    remote.py            the run's handle on a copy in another process
    server.py            starts and ends those processes
    host.py              the entry point of a task's process
    recipes.py           what such a process needs in order to import the task
    seeding.py           seeds the random streams of such a process
    examination.py       finds out what training needs to know about a task
    wrappers.py          reads and freezes normalising wrappers, and meters the reward beneath
    wrapper_trials.py    finds out which hand-written wrappers normalise
    plain_data.py        turns spaces and numbers into data that loads without the task's code
"""
