/* File naming conventions and update patterns of real data archives. */
#include "tests/mount/mount_fixture.h"

#define CAT "cat DEPEND > OBJECT;\n"

SCENARIO(running_total_resets_each_october)
{
    write_days("in/%F", "2022-09-28", "2023-10-03", "1");
    mount_rules("total/YEAR-MONTH-MDAY[* MONTH=10, MDAY=01 *];in/YEAR-MONTH-MDAY;" CAT
                "total/YEAR-MONTH-MDAY;total/YEAR-MONTH-MDAY[* MINUS1DAY *],in/YEAR-MONTH-MDAY;"
                "awk '{ n += $1 } END { print n }' DEPEND > OBJECT;\n");
    expect_output("ls mnt/total | sed -n '1p;$p' | xargs", "2022-10-01 2023-10-03");
    expect_output("cat mnt/total/2023-{09-30,10-01,10-03} | xargs", "365 1 3");
    write_file("in/2023-09-01", "11\n");
    expect_state("total/2023-10-03", "fresh");
    expect_output("cat mnt/total/2023-{08-31,09-30} | xargs", "335 375");
}

SCENARIO(final_data_replaces_preliminary_and_is_kept_after_purge)
{
    write_file("early/2024-05", "preliminary");
    mount_rules("best/YEAR-MONTH;final/YEAR-MONTH;" CAT "best/YEAR-MONTH;early/YEAR-MONTH;" CAT);
    expect_output("cat mnt/best/2024-05", "preliminary");
    expect_message("derivefs why best/2024-05", "dependencies.dat:2");

    run_checked("printf final > arriving; touch -d 2001-01-01 arriving; mkdir final");
    expect_output("mv arriving final/2024-05; cat mnt/best/2024-05", "final");
    expect_output("rm final/2024-05; cat mnt/best/2024-05", "final");
    expect_state("best/2024-05", "kept");
    unmount_project();
    run_checked("derivefs gc --max-size 1");
    mount_project();
    expect_output("cat mnt/best/2024-05", "final");
}

SCENARIO(failed_rule_does_not_fall_back_to_next_rule)
{
    mount_sample("out;in/a;false OBJECT;\nout;in/a;" CAT);
    expect_exit("cat mnt/out", 1, EIO_MESSAGE);
}

SCENARIO(pentad_names_may_contain_a_version)
{
    run_checked("for p in {1..6}; do echo $p > rfe2019_01-pt$p.v3.1.nc; done; touch "
                "rfe2019_02-pt1.v3x1.nc");
    mount_rules("month/YEAR-MONTH;rfeYEAR_MONTH-pt{PENTAD}.v3.1.nc;" CAT
                "day/YEAR-MONTH-MDAY;rfeYEAR_MONTH-pt{PENTAD}.v3.1.nc;" CAT);
    expect_output("cat mnt/month/* | xargs", "1 2 3 4 5 6");
    expect_output("cat mnt/day/2019-01-{25,26,31} | xargs; ls mnt/day | wc -l", "5 6 6\n31");
}

#define HALF_HOURS "YEAR/{DOY}/3B-HHR.YEARMONTHMDAY-S{HOUR}{MINUTE}00-E*.V07B.HDF5"

static void write_half_hours(int day)
{
    for (int minute = 0; minute < 24 * 60; minute += 30) {
        const int start_time = minute / 60 * 100 + minute % 60;
        write_file(format_string("2024/%03d/3B-HHR.202401%02d-S%04d00-E%04d59.%04d.V07B.HDF5", day,
                                 day, start_time, start_time + 29, minute),
                   format_string("%d@%04d\n", day, start_time));
    }
}

SCENARIO(half_hours_aggregate_into_day_shifted_six_hours)
{
    write_half_hours(15);
    mount_rules("day/YEAR-MONTH-MDAY;" HALF_HOURS "[* STEP=30MINUTE, PLUS6HOUR *];" CAT);
    expect_output("ls mnt/day", "");
    write_half_hours(16);
    expect_output("ls mnt/day", "2024-01-15");
    expect_output("sed -n '1p;$p;$=' mnt/day/2024-01-15 | xargs", "15@0600 16@0530 48");
}

SCENARIO(check_warns_of_a_sub_daily_parent_without_a_step)
{
    write_half_hours(15);
    write_rules("day/YEAR-MONTH-MDAY;" HALF_HOURS ";" CAT);
    expect_message("derivefs check 2>&1 | grep -i warning", "STEP");
    write_rules("day/YEAR-MONTH-MDAY;" HALF_HOURS "[* STEP=30MINUTE *];" CAT);
    expect_output("derivefs check 2>&1 | sed -n /warning/Ip", "");
}

#define COMPOSITES "MOD13Q1.AYEAR{DOY}.{tile}.061.*.hdf[* STEP=16DAY, LATEST *];"

SCENARIO(each_tile_uses_latest_sixteen_day_composite)
{
    write_file("MOD13Q1.A2023161.h30v11.061.2023177233745.hdf", "reprocessed");
    write_file("MOD13Q1.A2023161.h30v11.061.2023170000000.hdf", "first");
    write_file("MOD13Q1.A2023161.h31v11.061.2023169000000.hdf", "next tile");
    write_file("MOD13Q1.A2023177.h30v11.061.2023194000000.hdf", "next period");
    mount_rules("ndvi/{tile}/YEAR-{DOY}[* STEP=16DAY *];" COMPOSITES CAT
                "day/{tile}/YEAR-MONTH-MDAY;" COMPOSITES CAT);
    expect_output("cd mnt/ndvi; echo */*", "h30v11/2023-161 h30v11/2023-177 h31v11/2023-161");
    expect_output("cat mnt/ndvi/h30v11/2023-161", "reprocessed");
    expect_output("cat mnt/ndvi/h31v11/2023-161", "next tile");
    expect_output("ls mnt/day/h31v11 | sed -n '1p;$p' | xargs", "2023-06-10 2023-06-25");
    expect_output("cat mnt/day/h30v11/2023-06-26", "next period");

    write_file("MOD13Q1.A2023161.h30v11.061.2024001000000.hdf", "again");
    expect_output("cat mnt/ndvi/h30v11/2023-161", "again");
}

SCENARIO(forecast_run_aggregates_lead_times)
{
    run_checked(
        "mkdir -p gfs.20220112/06; cd gfs.20220112/06;"
        "for f in 000 003 006 003.idx; do echo $f > gfs.t06z.f$f; done; echo no > gfs.t12z.f009");
    mount_rules("run/YEARMONTHMDAY{HOUR}[* STEP=6HOUR *];"
                "gfs.YEARMONTHMDAY/{HOUR}/gfs.t{HOUR}z.f{lead:[0-9]{3}}[* STEP=6HOUR *];" CAT);
    expect_output("ls mnt/run; xargs < mnt/run/2022011206", "2022011206\n000 003 006");
    write_file("gfs.20220112/06/gfs.t06z.f120", "120\n");
    expect_output("xargs < mnt/run/2022011206", "000 003 006 120");
}

SCENARIO(parameter_is_parsed_from_path)
{
    run_checked("seq 100 > table");
    mount_sample("out/top-{n:[0-9]+}.csv;table;head -n {n} DEPEND > OBJECT;\n");
    expect_output("ls mnt/out", "");
    expect_output("wc -l < mnt/out/top-25.csv; ls mnt/out", "25\ntop-25.csv");
    expect_absent("mnt/out/top-many.csv");
    remount_project();
    expect_output("ls mnt/out", "top-25.csv");
}

SCENARIO(shell_syntax_in_parameter_is_not_evaluated)
{
    const char *word = "$(record_run a)`record_run b`';record_run c;'\";record_run d;\" *";
    mount_sample("say/{word:.+};;printf %s {word} > OBJECT;\n");
    ck_assert_str_eq(read_file(format_string("mnt/say/%s", word)), word);
    expect_runs("");
}

SCENARIO(dated_object_is_excluded_from_its_own_parents)
{
    run_checked(
        "mkdir hull york; echo 1 > hull/2020; echo 2 | tee york/2020 york/2021 york/2021.a");
    mount_rules("all/YEAR;*/YEAR;" CAT "{site}/YEAR.{n:[a-z]+}.sum;{site}/YEAR.{n};" CAT);
    expect_output("cd mnt; echo */*; cat all/2020 | xargs",
                  "all/2020 all/2021 york/2021.a.sum\n1 2");
}

SCENARIO(types_may_depend_on_each_other_with_time_shift)
{
    run_checked(
        "mkdir start flow; echo 0 > start/a2001; for y in 1 2 3; do echo $y > flow/a200$y; done");
    mount_rules("opening/{s}YEAR;closing/{s}YEAR[* MINUS1YEAR *];" CAT
                "opening/{s}YEAR;start/{s}YEAR;" CAT
                "closing/{s}YEAR;opening/{s}YEAR,flow/{s}YEAR;" CAT);
    expect_output("ls mnt/opening | xargs; xargs < mnt/closing/a2003",
                  "a2001 a2002 a2003 a2004\n0 1 2 3");
}

SCENARIO(optional_parent_capture_takes_only_existing_values)
{
    run_checked(
        "mkdir -p model gauge/york; echo m | tee model/{2020,2021}; echo g > gauge/york/2020");
    mount_rules("out/{site}/YEAR;^gauge/{site}/YEAR,model/YEAR;" CAT);
    expect_absent("mnt/out/hull/2021");
    expect_output("cd mnt/out; echo */*; cat york/* | xargs", "york/2020 york/2021\ng m m");
    write_file("gauge/hull/2020", "g\n");
    expect_output("cat mnt/out/hull/2021", "m");
    run_checked("rm gauge/hull/2020");
    expect_absent("mnt/out/hull/2020");
}

SCENARIO(windows_match_stations_in_project_root)
{
    run_checked(
        "mkdir -p east/raw; for y in 2001 2002; do echo $y | tee east/raw/$y east/$y; done");
    mount_rules("pair/{s}/YEAR;{s}/raw/YEAR[* MINUS1YEAR..0, MIN=1 *];" CAT
                "copy/{s}/YEAR;pair/{s}/YEAR;" CAT "all/YEAR;{s}/YEAR[* MINUS1YEAR..0 *];" CAT);
    expect_output("derivefs ls | cut -f 2 | sort | xargs",
                  "all/2002 copy/east/2001 copy/east/2002 pair/east/2001 pair/east/2002");
    expect_output("cat mnt/all/2002 mnt/copy/east/2002 | xargs", "2001 2002 2001 2002");
}

SCENARIO(aggregating_child_binds_parameter)
{
    run_checked("mkdir in; seq 6 > in/2024-01; seq 7 > in/2024-02");
    mount_rules("over-{n:[0-9]+}/YEAR-MONTH;in/YEAR-MONTH;awk '$1 > {n}' DEPEND > OBJECT;\n"
                "count-{n}/YEAR-MONTH;over-{n}/YEAR-MONTH;wc -l < DEPEND > OBJECT;\n"
                "counts-{n};count-{n}/YEAR-MONTH;cat DEPEND > OBJECT;\n"
                "high;over-5/YEAR-MONTH;cat DEPEND > OBJECT;\n"
                "top/YEAR-MONTH;over-6/YEAR-MONTH;cat DEPEND > OBJECT;\n");
    expect_output("cat mnt/high mnt/counts-2 | xargs; ls mnt/top | xargs",
                  "6 6 7 4 5\n2024-01 2024-02");
    expect_output("seq 8 > in/2024-03; xargs < mnt/counts-2", "4 5 6");
    expect_exit("cat mnt/counts-x", 1, "No such file");
}

SCENARIO(parameter_is_bound_through_wider_capture)
{
    write_rules("t/{s}-{n:[0-9]+};in/{s};head -n {n} DEPEND > OBJECT;\n"
                "u/{k};t/{k};cat DEPEND > OBJECT;\n"
                "all-{n};u/{s}-{n};cat DEPEND > OBJECT;");
    expect_output("mkdir in; seq 3 > in/a; seq 4 6 > in/b; derivefs export all-1; cat all-1",
                  "1\n4");
}
