"""Reading and listing through the mount."""

import os
import random
import statistics
import time
from pathlib import Path

from tools import (CORES, Failure, agree, bound, bound_by, compare, days, empty, medians, mounted,
                   prepared, read_loop, run, timed, write)

COPY = "out/{name};in/{name};cat DEPEND > OBJECT;\n"
GIB = 1 << 30


def copies(name, count, content):
    """A built project whose out/ is a copy of its in/."""

    def prepare(directory):
        write(directory / "dependencies.dat", COPY)
        for n in range(count):
            write(directory / f"in/{n:05}", content())
        run(directory, "derivefs", "build")

    return prepared(name, prepare)


def small_row():
    directory = copies("small", 1000, lambda: os.urandom(5 * 1024))
    names = sorted(os.listdir(directory / "in"))
    with mounted(directory), bound(directory, "in"):
        run(directory, "diff", "-r", "mnt/out", "bound")
        ours, theirs = medians(5, *(lambda top=top: read_loop(directory, [top + n for n in names], 3)
                                    for top in ("mnt/out/", "bound/")))
    compare("open, fstat, read and close of fresh 5 KiB files", ours, "bindfs", theirs, 2)


def large():
    return copies("large", 1, lambda: os.urandom(1 << 20) * 1024)


def throughput(seconds):
    return f"{GIB / seconds / 1e9:.1f} GB/s"


def warm_row():
    directory = large()
    with mounted(directory):
        run(directory, "cmp", "mnt/out/00000", "in/00000")
        ours, theirs = medians(7, lambda: read_loop(directory, ["mnt/out/00000"]),
                               lambda: read_loop(directory, ["in/00000"]))
    compare("warm read of 1 GiB", ours, "the disk's own cache", theirs, 0.9, throughput)


def first_row():
    """For both, the file behind the mount is in the page cache."""
    directory = large()

    def first_read(mount, path):
        with mount:
            return read_loop(directory, [path])

    ours, theirs = medians(7, lambda: first_read(mounted(directory), "mnt/out/00000"),
                           lambda: first_read(bound(directory, "in"), "bound/00000"))
    compare("first read of 1 GiB after mounting", ours, "bindfs", theirs, 2, throughput)


def cat_unbuilt(command, count, *options):
    directory = empty("unbuilt")
    write(directory / "dependencies.dat", f"out/{{name}};in/{{name}};{command};\n")
    for n in range(count):
        write(directory / f"in/{n:05}", random.Random(n).randbytes(1 << 19).hex())
    with mounted(directory, *options):
        start = time.perf_counter()
        output = run(directory, "sh", "-c", "cat mnt/out/*")
        return time.perf_counter() - start, output


def parallel_row():
    for kind, command, slots in (("compute", "gzip -cn DEPEND > OBJECT", CORES),
                                 ("wait", "sleep 0.05; head -c 99 DEPEND > OBJECT", 8)):
        count = 25 * slots
        serial, expected = cat_unbuilt(command, count, "-j1", "--no-read-ahead")
        ours, output = cat_unbuilt(command, count, f"-j{slots}")
        agree("read-ahead", output, expected)
        compare(f"`cat` of {count} unbuilt files whose commands {kind}, `-j{slots}`", ours,
                "one at a time", serial, 0.8 * slots)


def listing_row():
    directory = copies("flat", 15000, lambda: os.urandom(64))
    with mounted(directory), bound(directory, "in"):
        agree("ls", run(directory, "ls", "mnt/out"), run(directory, "ls", "bound"))
        for command in ("ls", "ls -l"):
            ours, theirs = medians(5, *(lambda top=top: timed(run, directory, *command.split(), top)
                                        for top in ("mnt/out", "bound")))
            compare(f"`{command}` of 15,000 entries", ours, "bindfs", theirs, 1)


def stations(name, count, length):
    """Each object has a source of its own. Only the first station's first 1,000 are built."""

    def prepare(directory):
        write(directory / "dependencies.dat",
              "out/{s}/YEAR/MONTH-MDAY;in/{s}/YEAR/MONTH-MDAY;cat DEPEND > OBJECT;\n")
        names = [f"{day:%Y/%m-%d}" for day in days(length)]
        for station in range(count):
            for n, day in enumerate(names):
                write(f"{directory}/in/{station}/{day}", day if station == 0 and n < 1000 else "")
        run(directory, "derivefs", "build", *(f"out/0/{day}" for day in names[:1000]))

    return prepared(name, prepare)


def memory(pid):
    fields = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) * 1024


def million_row():
    few, many = stations("thousand", 1, 1000), stations("million", 100, 10000)
    paths = [f"mnt/out/0/{day:%Y/%m-%d}" for day in days(1000)]
    start = time.perf_counter()
    with mounted(many) as pid:
        read_loop(many, paths[:1])
        bound_by("a million objects: from `mount` to the first read", time.perf_counter() - start, 1)
        agree("the count", run(many, "find", "mnt/out", "-type", "f").count(b"\n"), 10**6)
        bound_by("memory for each object with its source, once all are listed", memory(pid) / 10**6,
                 300, lambda size: f"{size:.0f} bytes")
        with mounted(few):
            agree("a million", run(many, "cat", *paths), run(few, "cat", *paths))
            ours, theirs = medians(5, lambda: read_loop(many, paths, 3), lambda: read_loop(few, paths, 3))
    compare("a fresh read among a million", ours, "among a thousand", theirs, 0.9)


def arrive(directory, name):
    write(directory / "upload", name)
    arrived = time.time()
    os.rename(directory / "upload", directory / "in" / name)
    while os.listdir(directory / "in"):
        if time.time() > arrived + 60:
            raise Failure("the hot folder's file was not taken")
        time.sleep(0.05)
    return float((directory / "mnt/out" / name).read_text()) - arrived


def arrival_row():
    directory = empty("hot")
    (directory / "in").mkdir()
    write(directory / "dependencies.dat",
          "Option;claim;hide;\nOption;after;delete;\nout/{job};in/{job};date +%s.%N > OBJECT;\n")
    with mounted(directory):
        delay = statistics.median(arrive(directory, f"job{n}") for n in range(15))
    bound_by("from a file's arrival in a hot folder until its command runs", delay, 0.01)
