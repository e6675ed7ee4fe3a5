/* More simultaneous files than the inotify event queue can hold. */
#include "tests/ingest/watch_fixture.h"

static constexpr int FILE_COUNT = 10000;
static constexpr int PROGRESS_INTERVAL = 500;

SCENARIO(ten_thousand_files_at_once_are_each_processed_once)
{
    run_checked("mkdir in");
    watch_rules(HIDE_AND_DELETE "out/{job}.pdf;in/T{job}.DTA;"
                                "tee -a processed < DEPEND > OBJECT;");
    for (int i = 0; i < FILE_COUNT; i++)
        write_file(format_string("in/T%05d.DTA", i), format_string("%05d\n", i));
    for (int done_count = PROGRESS_INTERVAL; done_count <= FILE_COUNT;
         done_count += PROGRESS_INTERVAL)
        wait_until(format_string("[ $(wc -l < processed) -ge %d ] || ! sleep 0.2", done_count));
    wait_for_entries("in", "");
    stop_watch();
    run_checked(format_string(
        "seq -f %%05g 0 %d > expected; cat out/* | cmp - expected; sort processed | cmp - expected",
        FILE_COUNT - 1));
    expect_output("cat $SANDBOX/log/daemon", "");
}
