#include "tests/run/run_fixture.h"

static RunFixture *run_body(const char *lenient, const char *body)
{
    write_file("in", "b\na\nb\n");
    return run_fixture_execute(format_string("Option;lenient;%s;\nout;in;%s;", lenient, body),
                               "out", PATHS("in"));
}

static const char *const failing_pipelines[] = {
    "zcat in | wc -l",
    "cat in | zcat | wc -l > OBJECT",
    "false | true",
    "false | true; touch later",
    "false | true && touch later",
    "IFS=,; zcat in | sort",
    "IFS=; zcat in | sort",
    "IFS=1; false | true",
    "zcat in | sort & wait $!",
    "zcat in | sort & wait; touch later",
    "{ false; } | (cat) & wait",
    "true && false | true & wait",
    "{ false | true; touch later; } || true",
    "true || true; false || false | true",
    "echo $(false | true) || true",
    "if true; then false | true; fi",
    "while read -r line; do :; done < <(false | cat; echo a) || true",
    "python3 -c 'raise SystemExit(1)' | head -1",
    "python3 -c 'print(1); raise ValueError' | cat",
    "false | true; exit 0",
    "false | true; (touch later)",
    "(false | true); touch later",
    "(cd .; false | true) | cat",
    "{ false | true; } > /dev/null",
    "{ false | true; } | cat",
    "echo $(false | true) > /dev/null",
    "v=`false | true`",
    "f() { false | true; }; f; touch later",
    "for i in 1; do false | true; done",
    "false | while read -r line; do :; done",
    "trap 'rm -f x' EXIT; false | true",
    "(trap 'rm -f x' EXIT; false | true); touch later",
    "trap 'rm -f x' EXIT; trap - EXIT; false | true",
    "set -u; exec 2>&-; false | true",
    "grep a absent | wc -l",
    "grep z in | cat; false | cat",
    "grep z in | false | cat",
    "sh -c 'kill -9 $$' | cat",
};

SCENARIO_EACH(a_failed_stage_fails_the_job_unless_lenient, failing_pipelines)
{
    g_autoptr(RunFixture) strict = run_body("no", failing_pipelines[row]);
    expect_failure(strict, RUN_FAILED, "lenient");
    run_checked("test ! -e later");
    g_autoptr(RunFixture) lenient = run_body("yes", failing_pipelines[row]);
    expect_success(lenient);
}

static const char *const valid_pipelines[][2] = {
    {"echo a | cat; : b; echo $_; echo c | cat; echo $_", "a\nb\nc\nb\n"},
    {"yes | head -1", "y\n"},
    {"IFS=,; yes | head -1; IFS=14; yes | head -1; echo \"$IFS\"", "y\ny\n14\n"},
    {"false | false || echo fallback", "fallback\n"},
    {"(exit 3) | cat || echo $?", "3\n"},
    {"yes | head -1 || echo fallback", "y\n"},
    {"grep z in | cat || echo fallback", ""},
    {"false | cat && echo next || echo fallback", "fallback\n"},
    {"set -o pipefail; false | cat || echo fallback", "fallback\n"},
    {"false | false || echo ${PIPESTATUS[0]}", "1\n"},
    {"if false | cat; then echo yes; elif ! false | cat; then echo no; fi", "no\n"},
    {"while false | cat; do echo again; done; until echo a | cat; do :; done", "a\n"},
    {"(false | cat) || { false | cat; } || v=$(false | cat) || v=\"`false | cat`\" || echo end",
     "end\n"},
    {"< in sort | for i in 1; do uniq; done 2>&1 || echo fallback", "a\nb\n"},
    {"case b in (a|b) false | cat || echo one;; c|d) :;; esac || echo two", "one\n"},
    {"[[ b =~ ^(a|c)$ || b =~ a|c ]] || echo no", "no\n"},
    {"f() { false | cat || echo f; }; function g { f | cat || :; }; g", "f\n"},
    {"echo a | (cat; exit 4) & wait $! || echo $?", "a\n4\n"},
    {"yes | head -1 & wait $!", "y\n"},
    {"python3 -c 'while True: print(1)' 2> /dev/null | head -1", "1\n"},
    {"env python3 -c 'while True: print(1)' 2>&1 | head -1 && echo next", "1\nnext\n"},
    {"yes | head -1 && echo next", "y\nnext\n"},
    {"grep z in | wc -l", "0\n"},
    {"cat in | LC_ALL=C /bin/grep z 2>&1 | wc -l; echo a | cat | cat", "0\na\n"},
    {"grep z in | while read -r line; do :; done; echo next", "next\n"},
    {"echo \"$(grep z in | wc -l)\"", "0\n"},
    {"diff <(echo a) <(echo b) | wc -l; cmp -s in /dev/null | cat", "4\n"},
    {"if cat in | grep -q z; then echo found; else echo $?; fi", "1\n"},
    {"! cat in | grep z; false || echo $?", "1\n"},
    {"grep z in | cat; echo ${PIPESTATUS[0]}", "1\n"},
    {"case diff in grep | diff) echo '|';; esac", "|\n"},
    {"f() { echo a | cat; return 3; }; f || echo $?", "a\n3\n"},
    {"(echo a | cat; exit 4) || echo $?", "a\n4\n"},
    {"trap 'echo end' EXIT; (echo a | cat)", "a\nend\n"},
    {"set -u -- x y; echo a | cat; echo $# $1", "a\n2 x\n"},
    {"echo a | tee >(sleep 0.1; cat) > /dev/null", "a\n"},
};

SCENARIO_EACH(pipeline_check_preserves_shell_semantics, valid_pipelines)
{
    g_autoptr(RunFixture) fixture = run_body("no", valid_pipelines[row][0]);
    expect_success(fixture);
    ck_assert_str_eq(run_fixture_get_log(fixture), valid_pipelines[row][1]);
}

SCENARIO(a_python_script_may_end_on_a_closed_pipe)
{
    write_file("generate", "#!/usr/bin/env python3\nwhile True: print(1)\n");
    run_checked("chmod +x generate");
    g_autoptr(RunFixture) fixture = run_body("no", "./generate | head -1 > OBJECT");
    expect_success(fixture);
    expect_output("cat out", "1");
}

SCENARIO(a_tested_pipeline_may_span_lines)
{
    expect_log("out <- in\n  cat <<E | # comment\n  a\n  E\n  grep b ||\n  echo one\n"
               "  if false |\n  cat\n  then :\n  else echo two\n  fi\n",
               "out", PATHS("in"), "one\ntwo\n");
}

SCENARIO(the_first_failure_ends_the_command_unless_lenient)
{
    g_autoptr(RunFixture) strict = run_body("no", "cat in | grep z; echo later");
    expect_failure(strict, RUN_FAILED, "status 1");
    ck_assert_ptr_null(strict->run.log);
    g_autoptr(RunFixture) lenient = run_body("yes", "false; exit 3");
    expect_failure(lenient, RUN_FAILED, "status 3");
}
