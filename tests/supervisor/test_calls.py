import gzip
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from piply.supervisor.protocol import Call, Context
from tests.driver import eventually, is_alive
from tests.supervisor.owner import sh, value

CONTEXT = Context('{"ds": "today"}')


def given(**exits):
    return Context(pickled=[([name], ended.output) for name, ended in exits.items()])


def test_each_call_has_its_own_process_session_environment_and_folder(owner):
    call = owner.script("""
        import os, sys
        seen = []
        def look():
            seen.append(1)
            ours = [folder for folder in sys.path if "supervisor" in folder or not folder]
            leads = os.getsid(0) == os.getpid()
            return [len(seen), leads, os.environ.get("ONLY"), os.getcwd(), sys.stdin.read(), ours]
    """)
    first = owner.run(call("look"), env={"ONLY": "first"}, cwd="/")
    assert value(first) == [1, True, "first", "/", "", []]
    assert value(owner.run(call("look"))) == [1, True, None, str(owner.root), "", []]


def test_context_goes_only_to_a_parameter_of_that_name_that_is_still_open(owner):
    call = owner.script("""
        import functools
        def plain(a=None, context=None): return [type(context).__name__, context]
        def loose(**more): context = more; return context
        async def later(*, context): return context
        @functools.wraps(plain)
        def wrapped(*args, **kwargs): return plain(*args, **kwargs)
        partial = functools.partial(plain, 1)
        class Job:
            def __call__(self, context): return context
        job = Job()
    """)
    real, mine = ["dict", {"ds": "today"}], ["str", "mine"]
    cases = [
        (call("plain"), real, "plain", 3),
        (call("plain", 1, "mine"), mine, "plain", 3),
        (call("plain", kwargs={"context": "mine"}), mine, "plain", 3),
        (call("loose"), {}, "loose", 4),
        (call("later"), real[1], "later", 5),
        (call("wrapped"), real, "plain", 3),
        (call("wrapped", 1, "mine"), mine, "plain", 3),
        (call("partial"), real, "plain", 3),
        (call("job"), real[1], "Job.__call__", 10),
    ]
    for action, *expected in cases:
        ended = owner.run(action, context=CONTEXT)
        assert [value(ended), ended.details["func_qualname"], ended.details["func_source_line"]] == expected


def test_each_failure_harms_only_its_call_and_has_a_plain_reason(owner):
    call = owner.script("""
        import os, signal, sys, time
        def boom(): raise ValueError("boom hunter22 \\udcff")
        def leave(code): sys.exit(code)
        def vanish(code): os._exit(code)
        def crash(): os.kill(os.getpid(), signal.SIGKILL)
        def unpicklable(): return lambda: 1
        def ask(context): return context["big"]
        def hang(): time.sleep(60)
    """)
    (relative := owner.root / "relative.py").write_text("from . import job")
    cases = {
        "ValueError: boom *** \\udcff": call("boom"),
        "exited with code 4": call("leave", 4),
        "exited with code 256": call("leave", 256),
        "refused ***": call("leave", "refused hunter22"),
        "exited with code 5": call("vanish", 5),
        "exited with code 0 before the function returned": call("vanish", 0),
        "killed by SIGKILL": call("crash"),
        "its return value cannot be pickled": call("unpicklable"),
        "KeyError: 'big': it was cut": call("ask"),
        f"{owner.root}/job.py has no function bom; did you mean boom?": call("bom"),
        "the file /no.py does not exist": Call(sys.executable, "f", path="/no.py"),
        "no module named absent": Call(sys.executable, "f", module="absent.jobs"),
        "ImportError: attempted relative import with no known parent package; in place of `path`": Call(
            sys.executable, "f", path=str(relative)
        ),
        "program not found: /no/python": Call("/no/python", "f", module="m"),
        "cannot preload absent: ModuleNotFoundError": call("boom", preload=["absent"]),
    }
    options = {"secrets": ["hunter22"], "context": Context(withheld={"big": "it was cut"})}
    exits = owner.wait(*(owner.start(action, **options) for action in cases.values()))
    for ended, reason in zip(exits, cases, strict=True):
        assert (ended.status, ended.reason[: len(reason)]) == ("failed", reason)
        assert ("Traceback" in owner.log(ended.key)) == reason.startswith(
            ("ValueError", "KeyError", "Import")
        )
    trace = exits[0].details["traceback"]
    assert (trace.count("File "), "hunter22" in trace, owner.log(exits[0].key)) == (1, False, trace)
    assert owner.run(call("hang"), timeout=0.05).reason == "timed out after 50ms"
    assert owner.run(call("boom"), cwd="/nowhere").reason == "the folder /nowhere does not exist"
    assert value(owner.run(call("leave", 0))) is None


@pytest.mark.parametrize("python", [sys.executable, "3.9"])
def test_values_reach_later_calls_unchanged(owner, python):
    call = owner.script(
        """
        import collections, datetime
        def make(source): return eval(source)
        def same(source, context): return repr(context["it"]) == repr(eval(source))
        """,
        python=_interpreter(python),
    )
    assert owner.run(call("make", "{'é': [1, 1.5, None]}")).output[:3] == (
        '{"é": [1, 1.5, null]}',
        None,
        None,
    )
    cases = {
        "(1, 2)": ("[1, 2]", False),
        "{1: datetime.date(2026, 5, 26)}": ('{"1": "2026-05-26"}', False),
        "collections.OrderedDict(a=1)": ('{"a": 1}', False),
        "float('nan')": (None, False),
        "{1}": (None, False),
        "(lambda a: a.append(a) or a)([])": (None, False),
        "'x' * 2_000_000": (None, True),
        "bytearray(100_000)": (None, True),
    }
    for source, expected in cases.items():
        made = owner.run(call("make", source))
        assert (made.output.json, bool(made.output.file)) == expected
        assert made.output.json or made.output.shown
        assert value(owner.run(call("same", source), context=given(it=made))) is True


def _interpreter(name):
    if os.path.isabs(name):
        return name
    for found in [*Path.home().glob(f".pyenv/versions/{name}.*/bin/python"), shutil.which(f"python{name}")]:
        if found and subprocess.run([found, "-V"], capture_output=True).returncode == 0:
            return str(found)
    return pytest.skip(f"Python {name} is not installed")


def test_a_secret_in_a_return_value_is_passed_on_but_not_shown(owner):
    call = owner.script("def make(source): return eval(source)")
    plain, pickled = (
        owner.run(call("make", s), secrets=["hunter22"]) for s in ("['hunter22']", "{'hunter22'}")
    )
    assert (value(plain), plain.output.shown, pickled.output.shown) == (["hunter22"], '["***"]', "{'***'}")


def test_classes_from_scripts_of_the_same_name_unpickle_anywhere(owner):
    source = """
        class Row:
            origin = {!r}
        def make(): return Row()
        def read(context): return [[row.origin, isinstance(row, Row)] for row in context.values()]
    """
    a, b, c = (owner.script(source.format(name), f"{name}.py") for name in ("a/etl", "b/etl", "c/json"))
    context = given(a=owner.run(a("make")), b=owner.run(b("make")), c=owner.run(c("make")))
    for position, reader in enumerate((a, b, c)):
        origins, own = zip(*value(owner.run(reader("read"), context=context)), strict=True)
        assert (origins, own.index(True), sum(own)) == (("a/etl", "b/etl", "c/json"), position, 1)


def test_an_output_that_will_not_load_fails_only_those_that_use_it(owner):
    made = owner.run(owner.script("class Row: pass", "gone.py")("Row"))
    (owner.root / "gone.py").unlink()
    call = owner.script("def ignore(context): return 1\ndef use(context): return context['it']")
    assert value(owner.run(call("ignore"), context=given(it=made))) == 1
    assert "the output of it cannot be loaded here" in owner.run(call("use"), context=given(it=made)).reason


@pytest.mark.parametrize("preload", [(), ("settings",)])
@pytest.mark.parametrize("no_bytecode", ["", "1"])
def test_an_edit_of_the_same_size_and_time_is_seen(owner, preload, no_bytecode):
    call = owner.script("import settings\ndef read(): return settings.N")
    action = call("read", preload=preload, import_paths=[str(owner.root)])
    for number in (1, 1, 2, 3):
        owner.script(f"N = {number}", "settings.py")
        os.utime(owner.root / "settings.py", (1e9, 1e9))
        assert value(owner.run(action, env={"PYTHONDONTWRITEBYTECODE": no_bytecode})) == number


def test_a_replaced_virtualenv_is_seen(owner):
    venv = owner.root / "venv"
    call = owner.script("import lib\ndef read(): return lib.N", python=str(venv / "bin/python"))
    for number in (1, 22):
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", venv], check=True)
        (next(venv.glob("lib/*/site-packages")) / "lib.py").write_text(f"N = {number}")
        assert value(owner.run(call("read", preload=["lib"]))) == number


def test_a_preload_runs_once_and_calls_still_draw_different_numbers(owner):
    owner.script("import random\nopen(__file__ + '.count', 'a').write('x')", "heavy.py")
    call = owner.script("import heavy\ndef draw(): return heavy.random.random()")
    action = call("draw", preload=["heavy"], import_paths=[str(owner.root)])
    assert len({value(owner.run(action)) for _ in range(3)}) == 3
    assert (owner.root / "heavy.py.count").read_text() == "x"


def test_numpy_is_reseeded(owner):
    call = owner.script("import numpy\ndef draw(): return numpy.random.rand()")
    assert len({value(owner.run(call("draw", preload=["numpy.random"]))) for _ in range(3)}) == 3


def test_a_call_ends_as_an_interpreter_would(owner):
    call = owner.script("""
        import atexit, gzip, multiprocessing, sys, threading, time
        sys.kept = open("plain", "w")
        packed = gzip.open("packed", "wt")
        def square(n): return n * n
        def work():
            sys.kept.write("buffered")
            packed.write("compressed")
            atexit.register(print, "at exit")
            threading.Thread(target=lambda: time.sleep(0.1) or print("thread")).start()
            threading.Thread(target=time.sleep, args=[120], daemon=True).start()
        def spread(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                return pool.map(square, [2, 3])
    """)
    assert [value(owner.run(call("spread", method))) for method in ("fork", "spawn")] == [[4, 9]] * 2
    assert owner.log(owner.run(call("work")).key) == "thread\nat exit\n"
    assert (owner.root / "plain").read_text() == "buffered"
    assert gzip.decompress((owner.root / "packed").read_bytes()) == b"compressed"


def test_a_stuck_preload_blocks_only_its_own_calls_and_ends_with_them(owner):
    owner.script(
        "import os, time\nopen(__file__ + '.pid', 'w').write(str(os.getpid()))\ntime.sleep(120)", "slow.py"
    )
    call = owner.script("def f(): return 1")
    key = owner.start(call("f", preload=["slow"], import_paths=[str(owner.root)]))
    helper = owner.pid("slow.py.pid")
    assert value(owner.run(call("f"))) == 1
    owner.supervisor.cancel(key)
    assert owner.wait(key)[0].status == "cancelled"
    eventually(lambda: not is_alive(helper))


def test_a_helper_that_dies_fails_its_calls_and_is_replaced(owner):
    call = owner.script("""
        import os, pathlib, time
        def hang():
            pathlib.Path("call").write_text(str(os.getpid()))
            pathlib.Path("helper").write_text(str(os.getppid()))
            time.sleep(120)
        def f(): return 1
    """)
    key = owner.start(call("hang"))
    os.kill(owner.pid("helper"), signal.SIGKILL)
    assert owner.wait(key)[0].reason.endswith("was killed by SIGKILL")
    assert not is_alive(owner.pid("call"))
    assert (value(owner.run(call("f"))), value(owner.run(sh("echo 1")))) == (1, "1")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a fork without exec bears no mark")
def test_cancel_ends_a_daemon_that_a_function_forked(owner):
    call = owner.script("""
        import os, pathlib, time
        def escape():
            if os.fork() == 0:
                os.setsid()
                if os.fork():
                    os._exit(0)
                pathlib.Path("escaped").write_text(str(os.getpid()))
            time.sleep(120)
    """)
    key = owner.start(call("escape"))
    escaped = owner.pid("escaped")
    owner.supervisor.cancel(key)
    assert (owner.wait(key)[0].status, is_alive(escaped)) == ("cancelled", False)
