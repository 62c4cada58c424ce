# Commands and their flags come from the program's own help, so they are never out of date.
function __warmline_words
    set -l words (commandline -opc)
    if set -q words[2]; and not string match -q -- '-*' $words[2]
        $words[1] $words[2] --help 2>&1 | sed -nE 's/^  -([a-z])(\s.*)?$/-\1/p; s/^  -([a-z-]{2,}).*/--\1/p'
    else
        $words[1] -h 2>&1 | sed -nE 's/^  (-[a-zA-Z]|[a-z]+) [^:]*: (.*)/\1\t\2/p'
    end
end
complete -c warmline -f -a '(__warmline_words)'
complete -c warmline -s c -s e -s p -l log -l nginx -l with -rF
complete -c warmline -s s -x -a 'stop quit reload reopen'
complete -c warmline -l for -x -a 'nginx-1.22 nginx-1.31 warmline'
