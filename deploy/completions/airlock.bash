# shellcheck shell=bash
# The program says what fits. Where it offers nothing, bash completes a file's name.

_airlock() {
  local word words=()
  # Bash breaks words at = and : as well, which would shift the operands.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
    if ((${#words[@]})) && [[ $word == [=:] || ${words[-1]} == *[=:] ]]; then
      words[-1]+=$word
    else
      words+=("$word")
    fi
  done
  mapfile -t COMPREPLY < <("$1" __complete "${words[@]}" 2>/dev/null)
}

complete -o default -F _airlock airlock
