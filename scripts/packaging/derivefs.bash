# shellcheck shell=bash
# Bash completion for derivefs. Commands and options come from its own help.

_derivefs() {
    local program=$1 current=$2 previous=$3 commands command='' word choices
    [ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    commands=$("$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [ -z "$command" ] && grep -qxFe "$word" <<< "$commands"; then command=$word; fi
    done

    case $previous/$current in
        --executor/*) choices='local slurm' ;;
        --format/*) choices='gz bz2 xz zst' ;;
        --stat/*) choices='exact lazy' ;;
        --update/*) choices='new all' ;;
        -r/* | --rules/* | --store/* | --root/*) return ;;
        */-*)
            choices=$("$program" ${command:+"$command"} --help |
                sed -nE 's/^  (-., | {4})(--[a-z-]+).*/\2/p')
            ;;
        *)
            [ -z "$command" ] || return
            choices=$commands
            ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _derivefs derivefs
