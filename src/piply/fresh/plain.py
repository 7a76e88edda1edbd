"""SQL and shell without comments and formatting. Text that could be misread is kept whole."""

import re

# With any of these, a command may go on past its line, where a `#` is data.
_SHELL_HAZARD = re.compile(r"<<|\$'|\\\s*$")


def plain_sql(text: str) -> str:
    """Hints stay. Dialects disagree about backslashes and `#`."""
    from piply.plan.substitution.sql_tokens import tokens

    code = " ".join(token.text for token in tokens(text) if token.is_code or token.text[:3] in ("/*+", "/*!"))
    return text if "\\" in code or "#" in code else code


def plain_shell(text: str) -> str:
    lines = (line.strip(" \t") for line in text.split("\n"))
    code = [_uncommented(line) for line in lines if line[:1] not in ("", "#") or line.startswith("#!")]
    return "\n".join(code) if all(map(_stands_alone, code)) else text


def _uncommented(line: str) -> str:
    heads = (line[: found.start()] for found in re.finditer(r"[ \t]+#", line))
    return next(filter(_stands_alone, heads), line)


def _stands_alone(line: str) -> bool:
    from shlex import split

    try:
        split(line)
    except ValueError:  # an open quote
        return False
    is_open = line.count("$(") > line.count(")") or line.count("${") > line.count("}") or line.count("`") % 2
    return not (is_open or _SHELL_HAZARD.search(line))
