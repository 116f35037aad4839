#!/bin/sh
# Usage: scripts/venv.sh FOLDER REQUIREMENTS
# Creates or updates a Python virtual environment. PYTHON chooses the interpreter of a new one.
# Several requirements files may share one folder.
set -eu

say() {
    echo "venv: $*" >&2
}

if [ $# -ne 2 ] || [ ! -f "$2" ]; then
    say "usage: $0 FOLDER REQUIREMENTS    where REQUIREMENTS is a file for pip"
    exit 2
fi
folder=$1
requirements=$2
python=$folder/bin/python

# A copy of the requirements, made once they are installed.
stamp=$folder/installed-$(printf %s "$requirements" | tr -c 'A-Za-z0-9.' -)
if [ -x "$python" ] && cmp -s "$requirements" "$stamp"; then
    exit 0
fi

if ! "$python" -m pip --version >/dev/null 2>&1; then
    # Creating an environment empties its folder, which is only safe if that is what it held.
    if [ ! -f "$folder/pyvenv.cfg" ] && [ -n "$(ls -A "$folder" 2>/dev/null)" ]; then
        say "$folder is not empty and is not a virtual environment; choose another folder"
        exit 2
    fi
    say "creating $folder"
    if ! "${PYTHON:-python3}" -m venv --clear "$folder"; then
        say "cannot create $folder; install python3-venv, or set PYTHON to another interpreter"
        exit 1
    fi
fi

say "installing $requirements into $folder"
rm -f "$stamp"
"$python" -m pip install --disable-pip-version-check --requirement "$requirements" >&2
cp "$requirements" "$stamp"
