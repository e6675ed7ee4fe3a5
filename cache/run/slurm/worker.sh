#!/usr/bin/env bash
# One element of a Slurm array: runs tasks from the queue in directory $1, one after another.
# private.h describes the files.

# Restored for each command, in case this script overwrites an exported variable.
inherited=$(export -p)
# No task is claimed after this many seconds, so that each gets nearly the full time limit.
claim_timeout=15
# Maximum delay in seconds until the shared filesystem shows a file.
visibility_timeout=60
worker_id=${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}

cd -- "$1" || exit 1
set -o noclobber
shopt -s nullglob
group='' directory='' required_files=() objects=()

# The tasks use these two. The tracer cannot run on a node of another architecture, for example.
derivefs_tracer=$PWD/tracer derivefs_trace=''
"$derivefs_tracer" 2> /dev/null
# shellcheck disable=SC2034
(($? == 64)) || derivefs_tracer=''

kill_group() {
    [[ -z $group ]] || kill -s KILL -- "-$group" 2> /dev/null
    group=
}

# Listing a directory makes a network filesystem revalidate its cache.
wait_for_files() {
    local file
    for file in "${required_files[@]}"; do
        until [[ -e $file ]]; do
            if ((SECONDS > claim_timeout + visibility_timeout)); then
                echo "derivefs: $HOSTNAME cannot see $file: is its filesystem shared?"
                return 1
            fi
            sleep 0.2
            : "${file%/*}"/*
        done
    done
}

# Bash does not wait for a >(...), but cat does.
run_until_eof() {
    "$@" 2>&1 | cat
    return "${PIPESTATUS[0]}"
}

run_task() {
    local status object sizes=''
    derivefs_trace=$PWD/logs/$1.trace
    set -m
    (wait_for_files && cd -- "$directory" && eval "$inherited" && task) < /dev/null >| "logs/$1" 2>&1 &
    group=$!
    set +m
    wait "$group" 2> /dev/null
    status=$?
    kill_group
    # Closing a file makes a network filesystem flush it.
    [[ ! -e $derivefs_trace ]] || : >> "$derivefs_trace"
    for object in "${objects[@]}"; do
        sizes+=" $(exec stat -L -c %s -- "$object" 2> /dev/null)"
    done
    # If the file exists, derivefs is about to cancel this element.
    echo "$status$sizes" 2> /dev/null > "news/$1.done" || exit 0
    # Whether Slurm sent the signal, and why, is known only after the element exits.
    ((status <= 128)) || exit 0
}

trap 'kill_group; : 2> /dev/null > "news/$worker_id.gone"' EXIT
trap 'exit 143' TERM
for ((idle = 0; idle < 40; idle++)); do
    for file in todo/*; do
        ((SECONDS < claim_timeout)) || exit 0
        number=${file#todo/}
        # shellcheck source=/dev/null
        if [[ -e $file ]] && echo "$worker_id" 2> /dev/null > "news/$number.taken" && source "./$file"; then
            run_task "$number"
            idle=0
        fi
    done
    ((idle == 0)) || sleep 0.05
done
