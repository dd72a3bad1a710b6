# netdrift prints each completion, a tab and its description. fish quotes the one that it inserts.
function __netdrift_complete
    command netdrift complete -- (commandline --current-process --cut-at-cursor | string collect) 2>/dev/null
end
complete --command netdrift --no-files --arguments '(__netdrift_complete)'
