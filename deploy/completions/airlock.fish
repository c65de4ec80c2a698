# The program says what fits. Where it offers nothing, complete a file's name.

function __airlock_offers
    set -l before (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l offers (command airlock __complete $before[2..] "$current" 2>/dev/null)
    if set -q offers[1]
        printf '%s\n' $offers
    else
        __fish_complete_path "$current"
    end
end

complete --command airlock --no-files --arguments '(__airlock_offers)'
