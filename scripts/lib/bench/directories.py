"""A directory object of many small files."""

import os
import shutil
from pathlib import Path

from tools import agree, compare, empty, medians, mounted, read_loop, run, timed, write

FILE_COUNT = 100_000
SAMPLE_STEP = 100
# The command only renames a tree, so the time of a build is that of storing the files.
RULES = """\
Option;trace;no;
tree/;seed;mv "$(cat DEPEND)" OBJECT;
small/{name};in/{name};cat DEPEND > OBJECT;
"""


def print_directory_rows() -> None:
    project: Path = empty("directory")
    names = [f"{index // 1000}/{index % 1000}" for index in range(FILE_COUNT)]
    for name in names:
        write(project / "files" / name, os.urandom(1024))
    sample = names[::SAMPLE_STEP]
    for index, name in enumerate(sample):
        write(project / f"in/{index}", (project / "files" / name).read_bytes())
    write(project / "dependencies.dat", RULES)
    write(project / "seed", "copy")
    os.sync()
    copy_time = timed(run, project, "cp", "-r", "files", "copy")
    os.sync()
    store_time = timed(run, project, "derivefs", "build", "tree")
    compare(f"store a directory of {FILE_COUNT:,} files", store_time, "`cp -r`", copy_time, 1 / 1.5)

    run(project, "derivefs", "build", "small")
    members = [f"mnt/tree/{name}" for name in sample]
    objects = [f"mnt/small/{index}" for index in range(len(sample))]
    with mounted(project):
        agree("directory", run(project, "cat", *members), run(project, "cat", *objects))
        member_time, object_time = medians(5, lambda: read_loop(project, members, 3),
                                           lambda: read_loop(project, objects, 3))
    compare("a fresh read inside it", member_time, "a small file", object_time, 0.9)
    shutil.rmtree(project)
