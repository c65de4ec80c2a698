#compdef airlock
# The program says what fits. Where it offers nothing, complete a file's name.

local -a offers
offers=(${(f)"$("${(Q)words[1]}" __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if (($#offers)); then compadd -a offers; else _files; fi
