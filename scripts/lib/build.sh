# shellcheck shell=bash
# Building and testing with Meson, from the top of the checkout.

# configure DIR [OPTION...]. It runs each time, so that packages installed since are found.
configure() {
    local again=() output
    [ ! -e "$1/build.ninja" ] || again=(--reconfigure)
    output=$(meson setup "${again[@]}" "$@" 2>&1) || { echo "$output" >&2; return 1; }
}

# run_tests DIR [SUITE...]. The suites mostly wait, so more of them run than there are cores.
run_tests() {
    local status=0
    rm -f "$1/meson-logs/testlog.json"
    meson test -C "$1" --print-errorlogs --num-processes $(($(nproc) * 2)) "${@:2}" || status=$?
    scripts/lib/tally "$1/meson-logs/testlog.json"
    return $status
}
