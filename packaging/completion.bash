# Completes mlp-cache's commands, flags and choices from its own --help, and otherwise file names.
_mlp_cache() {
    local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD - 1]} words
    local command=("${COMP_WORDS[0]}")
    [[ ${command[0]} == *mlp-cache && $COMP_CWORD -gt 1 ]] && command+=("${COMP_WORDS[1]}")
    local help
    help=$("${command[@]}" --help 2>/dev/null)
    if [[ ${command[*]} == *mlp-cache ]]; then
        words=$(sed -n 's/^  \([a-z]*\) .*/\1/p' <<<"$help")
    elif [[ $word == -* ]]; then
        words=$(sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help")
    else
        words=$(awk -v flag="$last" '$1 == flag && gsub(/\|/, " ", $2) { print $2 }' <<<"$help")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _mlp_cache mlp-cache mlp-cache-{collect,fit,pack,verify}
