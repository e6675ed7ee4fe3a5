"""Every command on other shapes of project, at a usual size and at ten times that."""

import os
import shutil
import time

import archive
from tools import agree, days, duration, empty, mounted, run, table_head, table_row, write

# A shape fills a directory at scale 1 or 10. It returns one source, and an object made from it.


def flat(directory, scale):
    """one directory of 1,500 files"""
    write(directory / "dependencies.dat", "out/{name};in/{name};sort DEPEND > OBJECT;\n")
    for n in range(1500 * scale):
        write(directory / f"in/{n}", f"{n}\n")
    return "in/0", "out/0"


def rules(directory, scale):
    """1,000 rules"""
    count = 1000 * scale
    write(directory / "dependencies.dat",
          "".join(f"out/{n}/YEAR-MONTH;in/{n}/YEAR-MONTH;sort DEPEND > OBJECT;\n" for n in range(count)))
    for n in range(count):
        write(directory / f"in/{n}/2024-01", f"{n}\n")
    return "in/0/2024-01", "out/0/2024-01"


def chain(directory, scale):
    """a running total 365 deep"""
    write(directory / "dependencies.dat",
          "out/YEAR/MONTH-MDAY;raw/YEAR/MONTH-MDAY,out/YEAR/MONTH-MDAY[*MINUS1DAY,MIN=0*];"
          "cat DEPEND | cksum > OBJECT;\n")
    dates = days(365 * scale)
    archive.write_sources(directory, dates)
    return archive.source(dates[0]), f"out/{dates[-1]:%Y/%m-%d}"


def large(directory, scale):
    """four files of 25 MiB"""
    write(directory / "dependencies.dat", "out/{name};in/{name};cat DEPEND > OBJECT;\n")
    for n in range(4):
        write(directory / f"in/{n}", os.urandom(1 << 20) * 25 * scale)
    return "in/0", "out/0"


def windows(directory, scale):
    """a 30-day window and a month to date, for two stations and a year"""
    write(directory / "dependencies.dat",
          "rolling/{s}/YEAR/MONTH-MDAY;{s}/raw/YEAR/MONTH-MDAY[*MINUS29DAY..0*];cat DEPEND > OBJECT;\n"
          "so-far/{s}/YEAR/MONTH-MDAY;{s}/raw/YEAR/MONTH-MDAY[*SINCE=MONTH*];cat DEPEND > OBJECT;\n"
          "both/YEAR-MONTH;rolling/{s}/YEAR/MONTH-MDAY;cat DEPEND > OBJECT;\n")
    for station in ("east", "west"):
        archive.write_sources(directory / station, days(365 * scale))
    return "east/raw/1984/02-10", "both/1984-02"


def drake(directory, scale):
    """a Drakefile of 200 steps"""
    count = 100 * scale
    write(directory / "Drakefile", "".join(
        f"sorted/{n} <- in/{n}\n    sort $INPUT > $OUTPUT\n"
        f"top/{n} <- sorted/{n}\n    head -n 3 $INPUT > $OUTPUT\n" for n in range(count)))
    for n in range(count):
        write(directory / f"in/{n}", f"{n}\n")
    return "in/0", "top/0"


def years(directory, scale):
    """the main table's archive, over four years"""
    write(directory / "dependencies.dat", archive.RULES)
    archive.write_sources(directory, days(1461 * scale))
    return "raw/1984/01-01", "top/all"


SHAPES = [flat, rules, chain, large, windows, drake, years]
CAT_ALL = "find . -type f | sort | xargs cat | cksum"


def measure(shape, scale):
    directory = empty("wide")
    source, product = shape(directory, scale)
    times = {}

    def step(name, *command, within="."):
        start = time.perf_counter()
        output = run(directory / within, *command)
        times[name] = time.perf_counter() - start
        return output

    def commands(when, *lines):
        for line in lines:
            step(f"`{line.replace(product, 'PATH')}`, {when}", "derivefs", *line.split())

    looks = ("ls", f"why {product}", "status", "report", "graph")
    commands("nothing built", "check", "ls", "status", "build -n", "build")
    commands("all built", "build", *looks, f"log {product}", "gc", "verify", "export --into exported")
    expected = run(directory / "exported", "sh", "-c", CAT_ALL)

    start = time.perf_counter()
    with mounted(directory):
        times["`mount`"] = time.perf_counter() - start
        step("`find`", "find", "mnt")
        step("`ls -lR`", "ls", "-lR", "mnt")
        agree(shape.__name__, step("`cat` of all", "sh", "-c", CAT_ALL, within="mnt"), expected)
        commands("mounted", "build", *looks)
        original = (directory / source).read_bytes()
        write(directory / source, b"\n" + original)
        step("one source changed, until its product is read", "cksum", f"mnt/{product}")
        write(directory / source, original)
        start = time.perf_counter()
    times["unmounting"] = time.perf_counter() - start

    shutil.rmtree(directory / ".derivefs")
    with mounted(directory):
        step("`ls -lR`, nothing built", "ls", "-lR", "mnt")
        agree(shape.__name__, step("`cat` of all, nothing built", "sh", "-c", CAT_ALL, within="mnt"),
              expected)
    shutil.rmtree(directory)
    return times


def report(shape):
    """Growth well past the tenfold growth of the job is in bold."""
    usual, tenfold = measure(shape, 1), measure(shape, 10)
    print(f"\n**{shape.__name__}**: {shape.__doc__}\n")
    table_head("work", "usual size", "ten times that", "growth")
    for work, seconds in usual.items():
        growth = tenfold[work] / seconds
        table_row(work, duration(seconds), duration(tenfold[work]),
                  f"**{growth:.1f}×**" if growth > 15 else f"{growth:.1f}×")
