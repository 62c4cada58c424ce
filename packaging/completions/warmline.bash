# shellcheck shell=bash
# Commands and their flags come from the program's own help, so they are never out of date.
_warmline() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    -c | -e | -p | --log | --nginx | --with) return ;;
    -s) choices="stop quit reload reopen" ;;
    --for) choices="nginx-1.22 nginx-1.31 warmline" ;;
    *)
      if [[ $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} != -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>&1 | sed -nE 's/^  -([a-z])(\s.*)?$/-\1/p; s/^  -([a-z-]{2,}).*/--\1/p')
      else
        choices=$("$1" -h 2>&1 | sed -nE 's/^  (-[a-zA-Z]|[a-z]+) .*/\1/p')
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _warmline warmline
