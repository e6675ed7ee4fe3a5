"""The benchmark proper. scripts/bench runs it in a scratch directory."""

import os
import sys
from pathlib import Path

import archive
import directories
import reading
import tracing
import wide
from tools import CORES, Failure, run, table_head

ROWS = {
    "small": reading.small_row,
    "deep": archive.deep_row,
    "build": archive.build_row,
    "changed": archive.changed_row,
    "touched": archive.touched_row,
    "nothing": archive.nothing_row,
    "others": archive.others_row,
    "warm": reading.warm_row,
    "first": reading.first_row,
    "parallel": reading.parallel_row,
    "listing": reading.listing_row,
    "million": reading.million_row,
    "idle": archive.idle_row,
    "arrival": reading.arrival_row,
    "directory": directories.print_directory_rows,
    "tracing": tracing.print_tracing_rows,
}
SHAPES = {f"wide-{shape.__name__}": shape for shape in wide.SHAPES}
USAGE = f"""\
usage: scripts/bench [NAME...]
rows of the main table: {" ".join(ROWS)}
other shapes: wide, or one of {" ".join(SHAPES)}"""


def describe_machine():
    models = [line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines()
              if line.startswith("model name")]
    disk = run(".", "findmnt", "-no", "FSTYPE", "-T", ".").decode().split()[-1]
    fuse = run(".", "fusermount3", "--version").decode().split()[-1]
    print(f"{CORES} cores of {models[0] if models else os.uname().machine}, "
          f"Linux {os.uname().release}, {disk}, libfuse {fuse}.")


def main(names):
    if not set(names) <= {*ROWS, *SHAPES, "wide"}:
        print(USAGE)
        return 0 if names == ["--help"] else 2
    describe_machine()
    rows = [row for name, row in ROWS.items() if name in names or not names]
    if rows:
        print()
        table_head("work", "derivefs", "peer", "speed ratio", "target", "met")
    status = 0
    shapes = [shape for name, shape in SHAPES.items() if name in names or "wide" in names]
    for part in rows + [lambda shape=shape: wide.report(shape) for shape in shapes]:
        try:
            part()
        except Failure as failure:
            print(f"scripts/bench: {failure}", file=sys.stderr)
            status = 1
    return status


sys.exit(main(sys.argv[1:]))
