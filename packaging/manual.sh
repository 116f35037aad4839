#!/bin/sh
# Usage: packaging/manual.sh PROGRAM FOLDER
# Writes a man page for mlp-cache and for each of its commands, from their --help.
set -eu
program=$1
folder=$2
version=$("$program" --version)

# A help text is a line of usage, some paragraphs, and rows that begin with two spaces.
write_page() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/`/\\(ga/g' -e 's/τ/\\(*t/g' |
        awk -v name="$1" -v summary="$2" -v rows="$3" -v version="$version" '
        NR == 1 {
            sub(/^Usage: /, "")
            gsub(/τ/, "tau", summary)
            printf ".TH %s 1 \"\" \"%s\"\n.SH NAME\n%s \\- %s\n", toupper(name), version, name, summary
            printf ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n", $0
            next
        }
        /^  / {
            if (!in_rows++) print ".SH " rows
            # The name, any short form, and a placeholder in capitals or a list of choices.
            match($0, /^  (\\-., )?[^ ]+( ([A-Z][^ ]*|[^ ]*[|\/][^ ]*) )?/)
            help = substr($0, RLENGTH + 1)
            sub(/^ +/, "", help)
            printf ".TP\n.B %s\n\\&%s\n", substr($0, 3, RLENGTH - 2), help
            next
        }
        /^$/ { is_apart = has_text; next }
        { printf "%s\\&%s\n", is_apart ? ".PP\n" : "", $0; has_text = 1; is_apart = 0 }
        END {
            print ".SH EXIT STATUS"
            print "0 for success; 1 if a check or gate failed; 2 for wrong usage or unusable input;"
            print "3 if the disk, the memory, the network or the GPU failed."
            if (name != "mlp-cache") print ".SH SEE ALSO\n.BR mlp\\-cache (1)"
        }' >"$folder/$1.1"
}

mkdir -p "$folder"
"$program" --help | write_page mlp-cache "lookup tables for a Transformer's MLPs" COMMANDS
"$program" --help | sed -n 's/^  //p' | while read -r command summary; do
    help=$("$program" "$command" --help) # not in the pipe, which would hide a failure
    printf '%s\n' "$help" | write_page "mlp-cache-$command" "$summary" OPTIONS
done
