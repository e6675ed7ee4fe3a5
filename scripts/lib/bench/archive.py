"""Forty years of small daily sources: 14,610 sorts, 480 monthly cats, and one over the months."""

import contextlib
import functools
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

from tools import (Failure, agree, bound_by, compare, days, medians, mounted, prepared, read_loop,
                   run, timed, write)

DAYS = days(14610)
RULES = """\
daily/YEAR/MONTH-MDAY;raw/YEAR/MONTH-MDAY;sort DEPEND > OBJECT;
monthly/YEAR-MONTH;daily/YEAR/MONTH-MDAY;cat DEPEND > OBJECT;
top/all;monthly/YEAR-MONTH;cat DEPEND > OBJECT;
"""
SORT = "sort {parents} > {object}"
CAT = "cat {parents} > {object}"


def source(day):
    return f"raw/{day:%Y/%m-%d}"


def write_sources(directory, dates):
    for day in dates:
        write(directory / source(day), "".join(f"{7 * n % 10} {day}\n" for n in range(10)))


def steps(sort=SORT):
    """Each step's object, parents and command."""
    months = []
    for month, dates in itertools.groupby(DAYS, lambda day: f"monthly/{day:%Y-%m}"):
        daily = {f"daily/{day:%Y/%m-%d}": source(day) for day in dates}
        yield from ((name, raw, sort) for name, raw in daily.items())
        yield month, " ".join(daily), CAT
        months.append(month)
    yield "top/all", " ".join(months), CAT


def makefile(sort):
    """Explicit rules, with the built-in ones off, are make's fastest."""
    return "MAKEFLAGS += -rR\n.DEFAULT_GOAL = top/all\n" + "".join(
        f"{name}: {parents}\n\t@{command.format(parents='$^', object='$@')}\n"
        for name, parents, command in steps(sort))


def ninja_file():
    return ("rule sort\n command = sort $in > $out\nrule cat\n command = cat $in > $out\n" +
            "".join(f"build {name}: {command.split()[0]} {parents}\n"
                    for name, parents, command in steps()))


def tupfile():
    return "".join(f": {parents} |> {command.format(parents='%f', object='%o')} |> {name}\n"
                   for name, parents, command in steps())


SNAKEFILE = """\
import calendar
rule top:
    input: [f"monthly/{y}-{m:02}" for y in range(1984, 2024) for m in range(1, 13)]
    output: "top/all"
    shell: "cat {input} > {output}"
rule monthly:
    input: lambda w: [f"daily/{w.y}/{w.m}-{d + 1:02}" for d in range(calendar.monthrange(int(w.y), int(w.m))[1])]
    output: "monthly/{y}-{m}"
    shell: "cat {input} > {output}"
rule daily:
    input: "raw/{y}/{day}"
    output: "daily/{y}/{day}"
    shell: "sort {input} > {output}"
"""

DIRECT_MAKE = "make with sort -o"
TUP_PATIENCE = 90

# Each tool's rule file, its text, and the command that builds everything.
TOOLS = {
    "derivefs": ("dependencies.dat", lambda: RULES, ["derivefs", "build", "-j2"]),
    "make": ("Makefile", lambda: makefile(SORT), ["make", "-j2"]),
    # With no redirection, make needs no shell either.
    DIRECT_MAKE: ("Makefile", lambda: makefile("sort -o {object} {parents}"), ["make", "-j2"]),
    "ninja": ("build.ninja", ninja_file, ["ninja", "-j2"]),
    "tup": ("Tupfile", tupfile, ["tup", "-j2"]),
    "snakemake": ("Snakefile", lambda: SNAKEFILE, ["snakemake", "--cores", "2"]),
}
build_times = {}


def build(tool, directory):
    run(directory, *TOOLS[tool][2])


def check(tool, directory, top="top/all"):
    expected = b"".join(b"".join(sorted((directory / source(day)).read_bytes().splitlines(True)))
                        for day in DAYS)
    agree(tool, (directory / top).read_bytes(), expected)


def set_up(tool, directory):
    name, text, _ = TOOLS[tool]
    write(directory / name, text())
    write_sources(directory, DAYS)
    if tool != "derivefs":
        for folder in {os.path.dirname(step[0]) for step in steps()}:
            os.makedirs(directory / folder, exist_ok=True)
    if tool == "tup":
        run(directory, "tup", "init")
    if tool == "snakemake":
        # It would take many minutes over the first build, so make does that for it.
        write(directory / "Makefile", makefile(SORT))
        build("make", directory)
    os.sync()
    limit = ["timeout", "-s", "KILL", str(TUP_PATIENCE)] if tool == "tup" else []
    build_times[tool] = timed(run, directory, *limit, *TOOLS[tool][2])
    if tool == "derivefs":
        run(directory, "derivefs", "export", "--into", "exported", "top")
    check(tool, directory, "exported/top/all" if tool == "derivefs" else "top/all")


def folder_of(tool):
    return "archive-" + tool.replace(" ", "-")


def built(tool):
    return prepared(folder_of(tool), lambda directory: set_up(tool, directory))


@functools.cache
def tup_works():
    """On a busy machine, tup 0.7.11 can lose track of a child and hang."""
    try:
        return bool(built("tup"))
    except Failure as failure:
        print(f"scripts/bench: leaving tup out, as {failure}", file=sys.stderr)
        subprocess.run(["fusermount3", "-uqz", "archive-tup/.tup/mnt"])
        return False


def discard(tool):
    Path(f"{folder_of(tool)}.ready").unlink(missing_ok=True)


def time_first_build(tool):
    discard(tool)
    built(tool)
    return build_times[tool]


def build_row():
    tools = ["derivefs", "make", "ninja", DIRECT_MAKE]
    times = dict(zip(tools, medians(3, *(functools.partial(time_first_build, tool) for tool in tools))))
    discard("tup")
    if tup_works():
        times["tup"] = build_times["tup"]
    ours = times.pop("derivefs")
    faster = min("make", "ninja", key=times.get)
    compare("build all 15,091 objects, `-j2`", ours, faster, times.pop(faster), 1.5)
    for peer, seconds in times.items():
        compare("", ours, peer, seconds)


def time_update(tool, directory, disturb):
    """From the end of the disturbance until the top product has been read."""
    # Tools that compare times must see the change as newer than their last output.
    time.sleep(0.05)
    disturb(directory)
    start = time.perf_counter()
    if tool != "derivefs":
        build(tool, directory)
    run(directory, "read-loop", "1", str(1 << 30), "mnt/top/all" if tool == "derivefs" else "top/all")
    return time.perf_counter() - start


@contextlib.contextmanager
def resident(tool):
    """The tools that can keep watch do so."""
    directory = built(tool)
    with contextlib.ExitStack() as stack:
        if tool == "derivefs":
            stack.enter_context(mounted(directory, "-j2"))
        if tool == "tup":
            run(directory, "sh", "-c", "tup monitor > /dev/null 2>&1")
            stack.callback(run, directory, "tup", "stop")
        time_update(tool, directory, lambda _: None)
        yield directory
        check(tool, directory, "mnt/top/all" if tool == "derivefs" else "top/all")


def median_update(tool, disturb, times):
    with resident(tool) as directory:
        return medians(times, lambda: time_update(tool, directory, disturb))[0]


def change_one(directory):
    write(directory / source(DAYS[7000]), f"{time.time_ns()}\n0\n")


def touch_all(directory):
    for day in DAYS:
        os.utime(directory / source(day))


def changed_row():
    ours = median_update("derivefs", change_one, 9)
    compare("one source changed, until the top product is read", ours, "ninja",
            median_update("ninja", change_one, 9), 5)
    compare("", ours, "make", median_update("make", change_one, 9))
    if tup_works():
        compare("", ours, "tup with its monitor", median_update("tup", change_one, 9))


def touched_row():
    compare("every source touched but unchanged, likewise", median_update("derivefs", touch_all, 3),
            "ninja", median_update("ninja", touch_all, 1), 20)


def time_nothing(tool, times):
    directory = built(tool)
    return medians(times, lambda: timed(build, tool, directory))[0]


def nothing_row():
    ours = time_nothing("derivefs", 11)
    compare("`build` with nothing to do and no mount", ours, "make", time_nothing("make", 11), 1)
    compare("", ours, "ninja", time_nothing("ninja", 11))


def others_row():
    ours = time_nothing("derivefs", 11)
    compare("the same, beside the other tools", ours, "Snakemake", time_nothing("snakemake", 1))
    if tup_works():
        compare("", ours, "tup", time_nothing("tup", 3))


def deep_row():
    with resident("derivefs") as directory:
        deep, shallow = medians(5, *(lambda path=path: read_loop(directory, [path], 3000, 100)
                                     for path in ("mnt/top/all", "mnt/daily/1984/01-01")))
    compare("the same, with 14,610 sources behind the file", deep, "with one source", shallow, 1 / 1.5)


def processor_time(pid):
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def idle_row():
    directory = built("derivefs")
    with mounted(directory) as pid:
        read_loop(directory, ["mnt/top/all"])
        time.sleep(1)
        before = processor_time(pid)
        time.sleep(5)
        used = processor_time(pid) - before
    bound_by("CPU that an idle mount uses in 5 s", max(used, 0), 1e-3)
