#compdef warmline
# Commands and their flags come from the program's own help, so they are never out of date.
case $words[CURRENT-1] in
  -c | -e | -p | --log | --nginx | --with) _files ;;
  -s) compadd stop quit reload reopen ;;
  --for) compadd nginx-1.22 nginx-1.31 warmline ;;
  *)
    if [[ $CURRENT -gt 2 && $words[2] != -* ]]; then
      compadd -- $($words[1] $words[2] --help 2>&1 | sed -nE 's/^  -([a-z])(\s.*)?$/-\1/p; s/^  -([a-z-]{2,}).*/--\1/p')
    else
      compadd -- $($words[1] -h 2>&1 | sed -nE 's/^  (-[a-zA-Z]|[a-z]+) .*/\1/p')
    fi
    ;;
esac
