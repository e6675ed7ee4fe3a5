/* Hot folders, whose files are claimed, processed, and then deleted or moved. */
#include "tests/ingest/watch_fixture.h"

#define CLAIM_AND_DELETE HIDE_AND_DELETE HOT_RULE
#define SUFFIX_AND_DELETE "Option;claim;.busy;\nOption;after;delete;\n"
#define CLAIM_ONLY "Option;claim;hide;\n" HOT_RULE

static const struct {
    const char *rules, *claimed_regex;
    bool is_drakefile;
} CLAIM_STYLES[] = {
    {CLAIM_AND_DELETE, "^\\.T[0-9]*\\.DTA$", false},
    {SUFFIX_AND_DELETE HOT_RULE, "^T[0-9]*\\.DTA\\.busy$", false},
    {"out/{job}.pdf <- in/T{job}.DTA [+eager claim:hide after:delete]\n"
     "  record_run $job; wait_barrier work; cat $INPUT > $OUTPUT\n",
     "^\\.T[0-9]*\\.DTA$", true},
};

SCENARIO_EACH(twenty_files_are_queued_and_each_processed_once, CLAIM_STYLES)
{
    (CLAIM_STYLES[row].is_drakefile ? write_drakefile : write_rules)(CLAIM_STYLES[row].rules);
    run_checked(
        "mkdir in; for n in {10..29}; do echo $n > in/T$n.DTA; done; touch in/{.T1,notes,X1.DTA}");
    start_watch("-j 1");
    wait_for_barrier("work");
    wait_for_jobs("waiting", 19);
    expect_output("derivefs jobs | cut -f 1,3 | sort | uniq -c | xargs",
                  "1 running eager 19 waiting eager");
    expect_output(
        format_string("ls -A in | grep -c '%s'; ls -A in | wc -l", CLAIM_STYLES[row].claimed_regex),
        "20\n23");
    release_barrier("work");
    wait_for_entries("in", ".T1 X1.DTA notes");
    expect_runs(run_checked("echo {10..29}"));
    expect_output("cat out/* | xargs", run_checked("echo {10..29}"));
    expect_output("derivefs ls | cut -f 1 | uniq -c | xargs", "20 kept");
    stop_watch();
    expect_output("cat $SANDBOX/log/daemon; ls -A .derivefs/claims", "");
}

SCENARIO(failed_job_releases_claim_and_is_not_rerun)
{
    upload_file("in/T1.DTA", "bad");
    watch_rules(CLAIM_AND_DELETE);
    wait_for_entries("in", ".T1.DTA");
    release_barrier("work");
    wait_for_jobs("failed", 1);
    upload_file("in/T2.DTA", "good");
    wait_until("test -e out/2.pdf");
    wait_for_entries("in", "T1.DTA");
    expect_output("cat in/T1.DTA; derivefs ls out/1.pdf", "bad\nfailed\tout/1.pdf");
    expect_runs("1 2");
    upload_file("in/T1.DTA", "fixed");
    wait_for_entries("in", "");
    expect_output("cat out/1.pdf", "fixed");
}

SCENARIO(releasing_claim_does_not_invalidate_result)
{
    upload_file("in/T1.DTA", "one");
    mount_rules(CLAIM_ONLY);
    wait_for_barrier("work");
    expect_entries("in", ".T1.DTA");
    expect_output("ls mnt/out", "1.pdf");
    release_barrier("work");
    wait_for_entries("in", "T1.DTA");
    expect_output("cat mnt/out/1.pdf; derivefs ls", "one\nfresh\tout/1.pdf");
    expect_runs("1");
}

SCENARIO(shutdown_releases_all_claims)
{
    write_rules(CLAIM_AND_DELETE);
    run_checked("mkdir in; touch in/T{1,2,3}.DTA");
    start_watch("-j 1");
    wait_for_barrier("work");
    wait_for_entries("in", ".T1.DTA .T2.DTA .T3.DTA");
    stop_watch();
    expect_entries("in", "T1.DTA T2.DTA T3.DTA");
}

/* Returns with the job for T1 running and the job for T2 waiting. */
static void start_with_queued_job(const char *rules)
{
    write_rules(rules);
    upload_file("in/T1.DTA", "one");
    start_watch("-j 1");
    wait_for_barrier("work");
    upload_file("in/T2.DTA", "two");
    wait_for_entries("in", ".T1.DTA .T2.DTA");
}

SCENARIO(deleted_source_is_removed_from_queue)
{
    start_with_queued_job(CLAIM_AND_DELETE);
    run_checked("rm in/.T2.DTA");
    release_barrier("work");
    wait_for_entries("in", "");
    wait_for_empty_queue();
    expect_output("derivefs ls", "kept\tout/1.pdf");
    expect_runs("1");
    upload_file("in/T2.DTA", "again");
    wait_until("grep again out/2.pdf");
}

SCENARIO(rule_edit_preserves_queue)
{
    start_with_queued_job(CLAIM_AND_DELETE);
    run_checked("echo '# a comment' >> dependencies.dat");
    wait_for_jobs("waiting", 1);
    expect_entries("in", ".T1.DTA .T2.DTA");
    release_barrier("work");
    wait_for_entries("in", "");
    expect_runs("1 2");
}

SCENARIO(removing_rule_releases_its_claims)
{
    start_with_queued_job(CLAIM_AND_DELETE);
    write_rules("other;;echo > OBJECT;");
    wait_for_entries("in", ".T1.DTA T2.DTA");
    release_barrier("work");
    wait_for_entries("in", "T1.DTA T2.DTA");
}

SCENARIO(upload_is_not_claimed_until_closed)
{
    release_barrier("work");
    run_checked("mkdir in");
    watch_rules(CLAIM_AND_DELETE);
    const ShellProcess upload =
        start_until_barrier("{ echo start; wait_barrier upload; echo end; } > in/T1.DTA", "upload");
    upload_file("in/T2.DTA", "two");
    wait_until("test -e out/2.pdf");
    wait_for_entries("in", "T1.DTA");
    expect_runs("2");
    release_barrier("upload");
    wait_for_process(upload);
    wait_for_entries("in", "");
    expect_output("cat out/1.pdf", "start\nend");
    expect_runs("1");
}

SCENARIO(reused_name_is_processed_again)
{
    release_barrier("work");
    watch_rules(HIDE_AND_MOVE HOT_RULE);
    const char *const contents[] = {"one", "two", "two"};
    for (size_t i = 0; i < G_N_ELEMENTS(contents); i++) {
        run_checked("rm -f out/1.pdf");
        upload_file("in/T1.DTA", contents[i]);
        wait_for_entries("in", "");
        expect_output("cat out/1.pdf", contents[i]);
    }
    expect_output("cat done/T1.DTA{,.1,.2} | xargs", "one two two");
    expect_runs("1 1");
}

SCENARIO(name_reused_while_claimed_is_queued)
{
    start_with_queued_job(HIDE_AND_MOVE HOT_RULE);
    upload_file("in/T1.DTA", "one again");
    upload_file("in/T2.DTA", "two again");
    release_barrier("work");
    wait_for_entries("done", "T1.DTA T1.DTA.1 T2.DTA T2.DTA.1");
    expect_output("cat done/* out/*", "one\none again\ntwo\ntwo again\none again\ntwo again");
    expect_runs("1 1 2 2");
}

static const char *const CLAIMING_RULES[] = {CLAIM_AND_DELETE, CLAIM_ONLY};

SCENARIO_EACH(reader_gets_result_of_latest_upload, CLAIMING_RULES)
{
    upload_file("in/T1.DTA", "first");
    mount_rules(
        format_string("%scopy/{job};out/{job}.pdf;cat DEPEND > OBJECT;", CLAIMING_RULES[row]));
    wait_for_barrier("work");
    upload_file("in/T1.DTA", "second");
    const ShellProcess child = start_process("cat mnt/out/1.pdf");
    const ShellProcess grandchild = start_process("cat mnt/copy/1");
    expect_reader_blocked(child, 1);
    expect_reader_blocked(grandchild, 1);
    release_barrier("work");
    ck_assert_str_eq(wait_for_process(child).out, "second");
    ck_assert_str_eq(wait_for_process(grandchild).out, "second");
}

SCENARIO(rapidly_reused_names_are_all_processed)
{
    run_checked("mkdir in");
    watch_rules(HIDE_AND_MOVE "out/{name};in/{name};cat DEPEND > OBJECT;\n"
                              "Option;eager;yes;\nsize/{name};in/{name};wc -c < DEPEND > OBJECT;");
    for (int i = 0; i < 100; i++) {
        const char *path = format_string("in/%d", i % 20);
        while (g_file_test(path, G_FILE_TEST_EXISTS))
            g_usleep(1000);
        upload_file(path, format_string("%d", i));
    }
    wait_for_entries("in", "");
    stop_watch();
    expect_output("sort -n done/* | xargs; cat $SANDBOX/log/daemon", run_checked("echo {0..99}"));
}

static const struct {
    const char *rules, *first_content;
} UNCONSUMED_SOURCES[] = {{CLAIM_AND_DELETE, "bad"}, {CLAIM_ONLY, "good"}};

SCENARIO_EACH(claimed_file_is_salvaged_if_name_is_reused, UNCONSUMED_SOURCES)
{
    upload_file("in/T1.DTA", UNCONSUMED_SOURCES[row].first_content);
    watch_rules(UNCONSUMED_SOURCES[row].rules);
    wait_for_barrier("work");
    upload_file("in/T1.DTA", "second");
    release_barrier("work");
    wait_until("[ $(wc -l < $SANDBOX/log/runs) = 2 ]");
    expect_output("cat .derivefs/salvage/*/in/T1.DTA", UNCONSUMED_SOURCES[row].first_content);
    expect_message("derivefs status", "in/T1.DTA");
}

SCENARIO(shutdown_preserves_two_uploads_of_one_name)
{
    start_with_queued_job(HIDE_AND_MOVE HOT_RULE);
    upload_file("in/T2.DTA", "two again");
    stop_watch();
    expect_entries("in", ".T2.DTA T1.DTA T2.DTA");
    release_barrier("work");
    start_watch("");
    wait_for_entries("in", "");
    expect_output("cat done/T2.DTA done/T2.DTA.1 out/2.pdf", "two\ntwo again\ntwo again");
}

SCENARIO(upload_order_is_preserved_while_limit_is_closed)
{
    run_checked("touch go");
    start_with_queued_job("Option;Limit_FilePattern;^go$;\nOption;Limit_FileWorkDir;.;\n"
                          "Option;Limit_FileCount;1;\n" HIDE_AND_MOVE HOT_RULE);
    upload_file("in/T2.DTA", "two again");
    stop_watch();
    run_checked("rm go");
    release_barrier("work");
    start_watch("");
    wait_for_jobs("retry-later", 2);
    run_checked("touch go");
    wait_for_entries("in", "");
    expect_output("cat done/T2.DTA done/T2.DTA.1", "two\ntwo again");
}

SCENARIO(claim_never_replaces_a_file)
{
    write_file("in/.T1.DTA", "not ours");
    upload_file("in/T1.DTA", "one");
    watch_rules(CLAIM_AND_DELETE);
    wait_for_entries("in", ".T1.DTA .T1.DTA.1");
    release_barrier("work");
    wait_for_entries("in", ".T1.DTA");
    expect_output("cat out/1.pdf in/.T1.DTA", "one\nnot ours");
}

SCENARIO(claimed_name_matching_pattern_is_not_a_new_source)
{
    upload_file("in/a", "one");
    watch_rules(SUFFIX_AND_DELETE "out/{name};in/{name};"
                                  "record_run {name} && wait_barrier work && cat DEPEND > OBJECT;");
    wait_for_barrier("work");
    expect_output("ls in; derivefs ls", "a.busy\nrunning\tout/a");
    release_barrier("work");
    wait_for_entries("in", "");
    expect_runs("a");
}

SCENARIO(command_may_move_its_claimed_source)
{
    upload_file("in/a", "one");
    watch_rules("Option;claim;hide;\nout/{name};in/{name};wait_barrier work && mv DEPEND OBJECT;");
    wait_for_barrier("work");
    upload_file("in/a", "two");
    release_barrier("work");
    wait_until("grep two out/a");
    wait_for_empty_queue();
    expect_entries("in", "");
    expect_output("derivefs ls", "kept\tout/a");
}

SCENARIO(source_of_running_job_is_not_renamed)
{
    write_rules(
        "sum/{job};in/T{job}.DTA;record_run sum && wait_barrier sum && wc -l < DEPEND > OBJECT;\n"
        "Option;claim;hide;\n"
        "out/{job}.pdf;in/T{job}.DTA,go;cat DEPEND1 > OBJECT;");
    upload_file("in/T1.DTA", "one");
    mount_with_options("-j 2");
    const ShellProcess reader = start_until_barrier("cat mnt/sum/1", "sum");
    run_checked("touch go");
    wait_for_jobs("done", 1);
    release_barrier("sum");
    ck_assert_str_eq(wait_for_process(reader).out, "1");
    expect_runs("sum");
}

SCENARIO(source_with_hard_coded_path_is_not_claimed)
{
    write_rules(CLAIM_ONLY "sum/{job};in/T{job}.DTA;cd in && wc -l < T{job}.DTA > OBJECT;");
    upload_file("in/T1.DTA", "one");
    mount_with_options("-j 2");
    wait_for_barrier("work");
    expect_output("cat mnt/sum/1", "1");
}

SCENARIO(unwritable_directory_is_processed_and_reported)
{
    upload_file("in/T1.DTA", "one");
    run_checked("chmod 555 in");
    release_barrier("work");
    watch_rules(CLAIM_AND_DELETE);
    wait_until("derivefs status | grep 'in/T1.DTA stays.*Permission denied'");
    expect_output("grep -c 'without a claim' $SANDBOX/log/daemon", "1");
    expect_runs("1");
}
