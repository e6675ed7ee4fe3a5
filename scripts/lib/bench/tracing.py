"""The cost of the trace: the same jobs with and without it."""

from pathlib import Path

from tools import compare, days, empty, medians, run, timed, write

SCALE_SCRIPT = """\
import sys, xarray
(xarray.open_dataset(sys.argv[1]) * 2).to_netcdf(sys.argv[2])
"""


def create_project(name: str, options: str, command: str, job_count: int) -> Path:
    project: Path = empty(name)
    write(project / "scale.py", SCALE_SCRIPT)
    write(project / "dependencies.dat",
          f"{options}out/YEAR-MONTH-MDAY.nc;raw/YEAR-MONTH-MDAY.nc;{command};\n")
    (project / "raw").mkdir()
    for day in days(job_count):
        run(project, "cdo", "-s", "-f", "nc", "random,r360x180", f"raw/{day}.nc")
    return project


def compare_job(work: str, command: str, job_count: int, max_overhead: float) -> None:
    traced = create_project("traced", "", command, job_count)
    untraced = create_project("untraced", "Option;trace;no;\n", command, job_count)

    def measure_job(project: Path) -> float:
        return float(timed(run, project, "derivefs", "build", "--force", "-j1", "out")) / job_count

    ours, theirs = medians(7, lambda: measure_job(traced), lambda: measure_job(untraced))
    compare(work, ours, "without the trace", theirs, 1 / (1 + max_overhead))


def print_tracing_rows() -> None:
    compare_job("a traced `cdo` job", "cdo -s mulc,2 DEPEND OBJECT", 10, 0.05)
    compare_job("a traced xarray job", "/usr/bin/python3 scale.py DEPEND OBJECT", 2, 0.15)
