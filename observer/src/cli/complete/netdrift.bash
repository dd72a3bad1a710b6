# netdrift finds the completions and quotes them, so the shell expands none of them.
_netdrift() {
    mapfile -t COMPREPLY < <(command netdrift complete --word-breaks="$COMP_WORDBREAKS" \
        -- "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
    if [[ ${#COMPREPLY[@]} == 1 && $COMPREPLY == */ ]]; then
        compopt -o nospace
    fi
}
complete -F _netdrift netdrift
