/* With real scientific tools, tomorrow's source reruns nothing, and a changed helper does. */
#include "tests/support/scenario.h"

static const struct {
    const char *setup, *command, *change;
} TOOLS[] = {
    {"cp raw/2024-01-01.nc static/mask.nc",
     "gdalinfo static/mask.nc && gdal_translate -q -of GTiff DEPEND tmp.MDAY.tif &&"
     " gdal_translate -q -of GTiff tmp.MDAY.tif OBJECT && rm tmp.MDAY.tif*",
     "cdo -s -f nc const,2,r8x4 static/mask.nc"},
    {"cp raw/2024-01-01.nc static/mask.nc", "cdo -s mul DEPEND static/mask.nc OBJECT",
     "cdo -s -f nc const,2,r8x4 static/mask.nc"},
    {"echo 'FACTOR = 2' > helper.py; echo 'import glob, sys, xarray, helper\n"
     "(path,) = glob.glob(sys.argv[1] + \"*\")\n"
     "(xarray.open_dataset(path) * helper.FACTOR).to_netcdf(sys.argv[2])' > scale.py",
     "/usr/bin/python3 scale.py DEPEND OBJECT", "echo 'FACTOR = 30' > helper.py"},
    {"echo 'factor <- 2' > helper.R; echo 'source(\"helper.R\"); paths <- commandArgs(TRUE)\n"
     "stopifnot(basename(paths[1]) %in% list.files(\"raw\"))\n"
     "cat(file.size(paths[1]) * factor, file = paths[2])' > scale.R",
     "Rscript scale.R DEPEND OBJECT", "echo 'factor <- 3' > helper.R"},
};

SCENARIO_EACH(a_new_source_reruns_nothing_of_an_earlier_day, TOOLS)
{
    run_checked("mkdir raw static; cdo -s -f nc const,1,r8x4 raw/2024-01-01.nc");
    run_checked(TOOLS[row].setup);
    write_rules(
        format_string("out/YEAR-MONTH-MDAY.nc;raw/YEAR-MONTH-MDAY.nc;record_run MDAY && %s;",
                      TOOLS[row].command));
    run_checked("derivefs build");
    expect_runs("01");
    run_checked("cp raw/2024-01-0{1,2}.nc; touch README.md unrelated.py; derivefs build");
    expect_runs("02");
    expect_output("derivefs ls | cut -f 1", "fresh\nfresh");
    run_checked(TOOLS[row].change);
    expect_output("derivefs ls | cut -f 1", "stale\nstale");
}
