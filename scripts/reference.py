"""Writes the commands and flags of docs/reference.md from the programs' own help.

Usage: scripts/reference.py PROGRAM
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/reference.md"
MARK = "<!-- `make reference` writes the rest from the programs. -->\n"
# The name, any short form, and a placeholder in capitals or a list of choices.
ROW = re.compile(r"^  ((?:-\w, )?\S+(?: (?:[A-Z]\S*|\S*[|/]\S*)(?= ))?) +(.+)$", re.MULTILINE)


def help_rows(*command: str | Path) -> list[tuple[str, str]]:
    return ROW.findall(subprocess.check_output([*command, "--help"], text=True))


def item(name: str, meaning: str) -> str:
    return f"- `{name}`: {meaning}\n"


def render(program: Path) -> str:
    """Each flag stands once, under the commands that share it."""
    commands = help_rows(program)
    users: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, _ in commands:
        for flag in help_rows(program, name):
            users[flag].append(name)
    sections: dict[tuple[str, ...], str] = defaultdict(str)
    for flag, names in users.items():
        sections[tuple(names)] += item(*flag)
    text = PAGE.read_text().partition(MARK)[0] + MARK
    text += "\n## Commands\n\n" + "".join(item(*row) for row in commands) + "\n## Flags\n"
    for group in sorted(sections, key=len, reverse=True):
        title = "Every command" if len(group) == len(commands) else ", ".join(group)
        text += f"\n### {title}\n\n{sections[group]}"
    return text


if __name__ == "__main__":
    PAGE.write_text(render(Path(sys.argv[1])))
