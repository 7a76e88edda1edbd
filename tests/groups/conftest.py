import pytest

STEPS = """
import os, signal, subprocess, threading, time

def note(name):
    with open("calls", "a") as calls:
        print(name, file=calls)

def first_time(name):
    if os.path.exists(name):
        return False
    open(name, "w").close()
    return True

def lock():
    note("lock")
    print("made a lock")
    return {"lock": threading.Lock(), "pid": os.getpid()}

def use(context, name="source"):
    print("used a lock")
    with context[name]["lock"]:
        return context[name]["pid"] == os.getpid()

def stumble(context, how):
    if first_time(f"{how}.tried"):
        if how == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "hang":
            time.sleep(600)
        with open("child.pid", "w") as file:
            print(subprocess.Popen(["sleep", "600"]).pid, file=file)
        raise ValueError("not yet")
    return use(context)

def gated():
    with open("gate.pid", "w") as file:
        print(os.getpid(), file=file)
    while os.path.exists("gate.pid") and not os.path.exists("gate.open"):
        time.sleep(0.02)

def pid():
    return os.getpid()

def pair():
    note("pair")
    return (1, 2)

def read(context, name):
    return repr(context[name])

def variable(name):
    return os.environ.get(name)

def fail():
    raise ValueError("no good")
"""


@pytest.fixture
def step(piply):
    """Makes a task of one of the functions above."""
    piply.write("steps.py", STEPS)

    def task(function, *depends_on, kwargs=None, **keys):
        return {
            "call": f"steps.py:{function}",
            "depends_on": list(depends_on),
            "kwargs": kwargs or {},
            **keys,
        }

    return task
