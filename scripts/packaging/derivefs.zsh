#compdef derivefs
# Zsh completion for derivefs. Commands and options come from its own help.

local -a commands options
local command word

commands=(${(f)"$($words[1] --help | sed -nE 's/^  ([a-z]+) .*  (.*)/\1:\2/p')"})
for word in ${words[2,CURRENT-1]}; do
    [[ -z $command && -n ${(M)commands:#$word:*} ]] && command=$word
done

case $words[CURRENT-1]/$PREFIX in
    --executor/*) compadd local slurm ;;
    --format/*) compadd gz bz2 xz zst ;;
    --stat/*) compadd exact lazy ;;
    --update/*) compadd new all ;;
    -r/* | --rules/* | --store/* | --root/*) _files ;;
    */-*)
        options=(${(f)"$($words[1] $command --help |
            sed -nE 's/^  (-., | {4})(--[a-z-]+) ([A-Z=-]+)? +(.*)/\2:\4/p')"})
        _describe option options
        ;;
    *) if [[ -n $command ]]; then _files; else _describe command commands; fi ;;
esac
