"""Signals, exits and forks. Each program starts at its line 2."""

import re
import signal
from pathlib import Path

import pytest

import sidus

needs_mpi = pytest.mark.skipif(not hasattr(sidus._core, "Cluster"), reason="Sidus was built without MPI")


def test_ctrl_c_ends_every_kind_of_wait_and_loses_nothing(run):
    ended = run("""
        rt = Runtime(pending_tasks=8)
        x, go = rt.borrow("x", np.zeros(1)), threading.Event()
        slow = rt.spawn("slow", read_write(x), cpu=lambda x: go.wait() and x.fill(5))
        def flood():
            while True:
                rt.submit("behind", read(x), cpu=len)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for wait in rt.wait, x.wait, x.get, slow.result, slow.task.wait, flood:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                wait()
            except KeyboardInterrupt:
                print("interrupted")
        go.set()
        print(x.get())
        """)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "interrupted\n" * 6 + "[5.]\n", "")


@pytest.mark.parametrize("accesses", ["read_write(x)", "read_write(x), scratch(1)"])
def test_ctrl_c_ends_an_endless_replay(run, accesses):
    ended = run(f"""
        with Runtime() as rt:
            x = rt.borrow("x", np.zeros(1))
            recording = rt.record(lambda: rt.submit("step", {accesses}, cpu=lambda *_: None))
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            rt.replay(recording, 10**12)
            rt.wait()
        """)
    assert ended.returncode == -signal.SIGINT


@pytest.mark.parametrize("waiter", ["rt", pytest.param("Cluster(rt)", marks=needs_mpi)])
def test_ctrl_c_ends_the_program_even_if_a_body_never_returns(run, waiter):
    ended = run(f"""
        with Runtime() as rt:
            waiter = {waiter}
            first = rt.submit("stuck", cpu=lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(1000)))
            rt.submit("never", cpu=print, args=("ran",), after=first)
            waiter.wait()
        """)
    assert (ended.returncode, ended.stdout) == (-signal.SIGINT, "")
    assert "KeyboardInterrupt" in ended.stderr


def test_pending_tasks_end_before_the_interpreter(run):
    ended = run("""
        rt = Runtime()
        x = rt.borrow("x", np.zeros(1))
        held = rt.acquire(read(x))
        held.__enter__()
        for _ in range(1000):
            rt.submit("add", read_write(x), cpu=lambda x: np.add(x, 1, out=x))
        rt.submit("show", read(x), cpu=print)
        threading.Thread(target=rt.wait, daemon=True).start()
        sys.exit(7)
        """)
    assert (ended.returncode, ended.stdout) == (7, "[1000.]\n")


def test_a_failure_that_nobody_waited_for_fails_the_program(run):
    ended = run("""
        Runtime().submit("unlucky", cpu=lambda: 1 / 0)
        """)
    assert ended.returncode == 1
    assert 'program.py:2: task "unlucky" failed: ZeroDivisionError' in ended.stderr


def test_a_forked_child_leaves_the_runtime_alone_and_may_start_its_own(run):
    ended = run(
        """
        import multiprocessing
        def child(n):
            try:
                rt.wait()
            except sidus.Error as refusal:
                assert "forked" in str(refusal)
                globals().pop("x", None)
                with Runtime() as own:
                    return own.spawn("square", cpu=lambda: n * n).result()
        with Runtime() as rt:
            x, go = rt.borrow("x", np.zeros(1)), threading.Event()
            rt.submit("slow", read_write(x), cpu=lambda x: go.wait())
            for _ in range(3000):
                rt.submit("busy", scratch(4), cpu=np.sum)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(pool.map(child, range(3)), flush=True)
            if os.fork() == 0:
                sys.exit(4)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
            go.set()
        """,
        PYTHONWARNINGS="ignore",
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "[0, 1, 4]\n4\n", "")


@needs_mpi
@pytest.mark.parametrize(
    ("leave", "words"),
    [
        ("raise KeyError('only here')", "only here"),
        (
            "threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start(); world.wait()",
            "KeyboardInterrupt",
        ),
    ],
    ids=["exception", "interrupt"],
)
def test_a_rank_that_leaves_ends_the_job(run, leave, words):
    ended = run(
        f"""
        with Runtime() as rt, Cluster(rt) as world:
            x = world.empty("x", owner=1)
            if world.rank == 1:
                {leave}
            world.submit("fill", write(x), cpu=lambda x: x.fill(1))
            x.get()
        """,
        ranks=3,
    )
    assert ended.returncode != 0
    assert words in ended.stderr


@needs_mpi
def test_a_cluster_that_is_left_open_ends_with_mpi4py(run):
    pytest.importorskip("mpi4py", reason="mpi4py is optional")
    ended = run(
        """
        from mpi4py import MPI
        world = Cluster(Runtime(), MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2))
        size = world.spawn("size", cpu=lambda: world.size, rank=0)
        world.submit("show", read(size), cpu=lambda n: print(n, end="", flush=True), rank=world.size - 1)
        """,
        ranks=3,
    )
    assert (ended.returncode, sorted(ended.stdout), ended.stderr) == (0, ["1", "2"], "")


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 3])
def test_the_examples_check_their_results(run, tmp_path, ranks):
    pytest.importorskip("scipy", reason="the Cholesky example needs SciPy")
    saves = ["--checkpoint", str(tmp_path / "heat.h5")] if hasattr(sidus._core, "save") else []
    heat = ["heat", "--size", "50", "--tile", "16", *saves, "--steps"]
    commands = [["cholesky", "--order", "300", "--tile", "64"], [*heat, "10"], [*heat, "30"]]
    ended = run(
        f"""
        sys.path.insert(0, {str(Path(__file__).parents[2] / "examples/python")!r})
        for sys.argv in {commands}:
            assert __import__(sys.argv[0]).main() == 0
        """,
        ranks=ranks,
    )
    assert ended.returncode == 0, ended.stderr
    assert f"steps {10 if saves else 0} to 30" in ended.stdout


@pytest.mark.skipif(not hasattr(sidus._core, "save"), reason="Sidus was built without HDF5")
def test_the_manuals_programs_run(run, tmp_path):
    pytest.importorskip("numba", reason="the manual has a body in Numba")
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    ended = run("\n".join(["", f"os.chdir({str(tmp_path)!r})", *blocks, "print('done')"]))
    assert (ended.stdout, ended.stderr, len(blocks)) == ("done\n", "", page.count("```python"))
