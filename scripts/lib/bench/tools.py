"""Running, timing and mounting things, and the rows of the main table."""

import contextlib
import datetime
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


class Failure(Exception):
    pass


def run(directory, *command):
    """Returns the command's output."""
    done = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        shown = " ".join(map(str, command[:8]))
        raise Failure(f"{shown} failed in {directory}:\n{done.stderr.decode()[-2000:]}")
    return done.stdout


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def medians(times, *measures):
    """The measures take turns, so that a busy moment falls on all of them."""
    rounds = [[measure() for measure in measures] for _ in range(times)]
    return [statistics.median(column) for column in zip(*rounds)]


def read_loop(directory, paths, rounds=1, limit=1 << 62):
    return float(run(directory, "read-loop", str(rounds), str(limit), *paths))


def agree(what, one, other):
    if one != other:
        raise Failure(f"{what}: the outputs differ")


def write(path, content):
    try:
        file = open(path, "wb")
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path))
        file = open(path, "wb")
    with file:
        file.write(content.encode() if isinstance(content, str) else content)


def days(count):
    return [datetime.date(1984, 1, 1) + datetime.timedelta(n) for n in range(count)]


def empty(name):
    shutil.rmtree(name, ignore_errors=True)
    os.mkdir(name)
    return Path(name).resolve()


def prepared(name, prepare):
    """A directory that is filled only once."""
    mark = Path(f"{name}.ready")
    if not mark.exists():
        prepare(empty(name))
        os.sync()
        mark.touch()
    return Path(name).resolve()


@contextlib.contextmanager
def mounted(project, *options):
    """Mounts the project on its mnt/, and gives the daemon's process id."""
    point = project / "mnt"
    point.mkdir(exist_ok=True)
    rules = "Drakefile" if (project / "Drakefile").exists() else "dependencies.dat"
    daemon = subprocess.Popen(["derivefs", "mount", "-f", *options, rules, "mnt"], cwd=project)
    while not point.is_mount():
        if daemon.poll() is not None:
            raise Failure(f"cannot mount {project}")
        time.sleep(0.001)
    try:
        yield daemon.pid
    finally:
        daemon.terminate()
        daemon.wait()


@contextlib.contextmanager
def bound(project, source):
    """Mirrors one of the project's directories at its bound/, with the defaults of bindfs."""
    (project / "bound").mkdir(exist_ok=True)
    # An ordinary user may not ask for allow_other.
    run(project, "bindfs", "--no-allow-other", source, "bound")
    try:
        yield
    finally:
        run(project, "fusermount3", "-u", "bound")


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            value = seconds / size
            return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def table_row(*cells):
    print("| " + " | ".join(cells) + " |")


def table_head(*cells):
    table_row(*cells)
    table_row(*["---"] * len(cells))


def compare(work, ours, peer, theirs, target=None, show=duration):
    """The ratio is the peer's time over that of derivefs, so more is better."""
    ratio = theirs / ours
    verdict = (f"{target:.2g}×", "yes" if ratio >= target else "**no**") if target else ("", "")
    table_row(work, show(ours), f"{peer} {show(theirs)}", f"{ratio:.2f}×", *verdict)


def bound_by(work, ours, limit, show=duration):
    table_row(work, show(ours), "", "", f"under {show(limit)}", "yes" if ours < limit else "**no**")
