/* The examples behave as their READMEs describe. */
#include "tests/mount/mount_fixture.h"

static void mount_example(const char *name)
{
    copy_example(name);
    run_checked("./prepare");
    mount_project();
}

/* Computed from weather.csv with exact decimals. */
static const struct {
    const char *type, *member, *seattle, *new_york;
} TOTALS[] = {
    {"yearly", "2012", "1226.0", "1012.5"},
    {"yearly", "2013", "828.0", "902.7"},
    {"yearly", "2014", "1232.8", "1289.8"},
    {"yearly", "2015", "1139.2", "973.6"},
    {"dekadal", "2012-02-dk3", "26.5", "21.8"},
    {"seasonal", "2013-02", "320.0", "255.7"},
    {"last-30-days", "2012-03-01", "92.3", "34.8"},
    {"month-to-date", "2015-12-15", "179.8", "21.8"},
    {"water-year", "2013-09", "1204.9", "936.8"},
    {"climatology", "01", "116.5", "81.975"},
};

SCENARIO(rainfall_builds_expected_totals_and_chart)
{
    mount_example("rainfall");
    expect_output("ls mnt/yearly | xargs", "new-york seattle");
    for (size_t i = 0; i < G_N_ELEMENTS(TOTALS); i++)
        expect_output(
            format_string("cat mnt/%s/{seattle,new-york}/%s.txt", TOTALS[i].type, TOTALS[i].member),
            format_string("%s\n%s", TOTALS[i].seattle, TOTALS[i].new_york));

    expect_output("cat mnt/anomaly/seattle/2012-01.txt", "+56.8");
    run_checked(
        "python3 -c 'import xml.dom.minidom as x; x.parse(\"mnt/chart/seattle/2014.svg\")'");
    expect_output("grep -c '<rect' mnt/chart/seattle/2014.svg", "12");
    expect_output("grep -c '<rect' mnt/chart/seattle/2012.svg", "11");
}

SCENARIO(rainfall_offers_only_complete_periods)
{
    mount_example("rainfall");
    expect_output("ls mnt/water-year/seattle | xargs", "2013-09.txt 2014-09.txt 2015-09.txt");
    expect_output("ls mnt/seasonal/seattle | sed -n '1p;$p' | xargs", "2012-05.txt 2015-11.txt");
    expect_output("ls mnt/last-30-days/seattle | sed -n '1p;$p' | xargs",
                  "2012-01-30.txt 2015-12-31.txt");
    expect_output("ls mnt/month-to-date/new-york | wc -l", "1461");
    expect_absent("mnt/anomaly/seattle/2012-02.txt");
    expect_message("cat mnt/.problems/2012/02/anomaly/seattle/2012-02.txt", "leap February");
}

SCENARIO(drake_finds_the_wettest_days)
{
    copy_example("drake");
    run_checked("ln -s examples/rainfall ../rainfall; derivefs build; NUM=10 derivefs build");
    mount_project();
    expect_output("sed -n '1p;$=' mnt/top-5.csv", "New York,2014-04-30,118.9\n5");
    expect_output("cat mnt/days-by-city.txt", "New York: 5");
    unmount_project();

    mount_with_options("-D NUM=10");
    expect_output("cat mnt/days-by-city.txt", "New York: 7\nSeattle: 3");
}

SCENARIO(netcdf_tools_read_the_grids)
{
    mount_example("netcdf");
    expect_output("ls mnt/anomaly | wc -l", "9");
    expect_output("cdo -s output mnt/anomaly/rain2023-01-dk3.nc | xargs -n 1 | uniq -c | xargs",
                  "32 11");
    expect_output("cdo -s output -fldmax mnt/anomaly/rain2021-01-dk2.nc | xargs", "-10");
    expect_output(
        "ncdump mnt/dekadal/rain2021-01-dk1.nc | sed -n '/^ rain =/,$p' | grep -oE '[0-9]+' |"
        "uniq -c | xargs",
        "16 55 16 65");
}

SCENARIO(hot_folder_builds_invoices)
{
    copy_example("hot-folder");
    run_checked("mkdir in done; touch in/notes.txt");
    const ShellProcess watch = start_process("exec derivefs watch");
    run_checked("cp samples/*.DTA in/");
    wait_until("test -e done/T1001.DTA -a -e done/T1002.DTA");
    expect_output("tail -qn 1 out/1001.txt out/1002.txt | xargs", "Total 21.00 Total 36.00");

    write_file("in/T1003.DTA", "not an order\n");
    wait_until("derivefs log out/1003.txt | grep 'line 1 is not'");
    wait_until("test -e in/T1003.DTA");
    expect_output("ls -A in | xargs", "T1003.DTA notes.txt");
    run_checked(format_string("kill %d", watch.pid));
    ck_assert_int_eq(wait_for_process(watch).status, 0);
}
