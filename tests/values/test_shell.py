"""Commands are run by real shells, and what they print is compared with what went in."""

import os
import random
import shutil
import subprocess
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from piply.errors import InputError
from piply.plan.values import Scope

SHELLS = [name for name in ("sh", "dash", "bash", "zsh") if shutil.which(name)]
SYNTAX = [*"'\"\\`$(){}[]*?;&|<>#~!= \t\n\x01\x7f", "$(echo ran)", "`echo ran`", "{x}", "${HOME}", "\nEOF\n"]
TEXT = st.lists(st.sampled_from(SYNTAX) | st.text(st.characters(codec="utf-8", min_codepoint=1))).map("".join)

# Each prints <, the value and >.
QUOTINGS = [
    r"printf '<%s>' {x}",
    r"printf %s \<{x}\>",
    r'printf %s "<{x}>"',
    r"printf %s '<{x}>'",
    r'printf %s "<${x}>"',
    r"printf %s '<${x}>'",
    r"printf '<%s>' {quoted}",
    r"""printf %s "$(printf '<%s>' {x})" """,
    r"""printf %s "$(printf %s "$(printf %s '<{x}>')")" """,
    r"""printf %s "`printf '<%s>' {x}`" """,
    r"""printf %s "`printf %s '<{x}>'`" """,
    r"""printf %s "`printf %s \"<{x}>\"`" """,
    r"""v=`printf %s "<{x}>"`; printf %s "$v" """,
    r"""v=`w=\`printf %s '<{x}>'\`; printf %s "$w"`; printf %s "$v" """,
    r"""v={x}; printf %s "<$v>" """,
    r"""v=; printf %s "<$v{x}>" """,
    r"""printf %s "<${UNSET:-{x}}>" """,
    r"""printf %s "<${UNSET:-"{x}"}>" """,
    r"""printf %s ${UNSET:-'<{x}>'}""",
    r"""v={x}'<'; printf %s "${v#{x}}{x}>" """,
    r"""printf %s "$(case a in b) ;; a) printf '<%s>' {x};; esac)" """,
    r"""printf %s "$( (printf '<%s' {x}); printf %s {x_end} )" """,
    r"""case {x} in {x}) printf '<%s>' {x};; esac""",
    r""": $(( (1 << 2) + $(printf %s {x} | wc -c) )); printf '<%s>' {x}""",
    r""": "it's" \" a#b; printf '<%s>' {x} # it's {x} and {nothing}""",
    "printf '<%s>' \\\n  {x}",
    'printf %s "$(cat <<EOF\n<{x}>\nEOF\n)"',
    "v=$(cat <<-EOF\n\t$(printf '<%s>' {x})\n\tEOF\n); printf %s \"$v\"",
    ": <<'A' <<B; printf '<%s' {x}\nit's\nA\n\"\nB\nprintf %s {x_end}",
]


def run(shell, template, authored=None, **data):
    script, carried = Scope(authored or {}, data).shell(template, shell)
    done = subprocess.run([shell, "-c", script], env={**os.environ, **carried}, capture_output=True)
    assert done.stderr == b""
    return os.fsdecode(done.stdout)


@pytest.mark.parametrize("shell", SHELLS)
@settings(max_examples=25)
@given(value=TEXT)
@example(value="")
@example(value="".join(SYNTAX))
@example(value="caf\udce9")
def test_data_arrives_byte_for_byte_however_it_is_quoted(shell, value):
    script = "\nprintf '\\0'\n".join(QUOTINGS)
    printed = run(shell, script, {"quoted": "'{x}'"}, x=value, x_end=">").split("\0")
    assert dict(zip(QUOTINGS, printed, strict=True)) == dict.fromkeys(QUOTINGS, f"<{value}>")


@settings(max_examples=25)
@given(value=TEXT)
def test_a_remote_script_carries_its_own_data(value):
    script = Scope({}, {"x": value}).remote_shell("""printf '<%s>' {x} "{x}" '{x}'""")
    printed = subprocess.run(["sh"], input=script.encode(), capture_output=True).stdout
    assert printed.decode() == f"<{value}>" * 3


@pytest.mark.parametrize("shell", SHELLS)
def test_authored_text_is_pasted_and_its_data_is_not(shell):
    authored = {"flags": "-v --to {out} 'a b'", "out": "/data/{tenant}"}
    assert run(shell, "printf '<%s>' {flags}", authored, tenant="x *") == "<-v><--to></data/x *><a b>"


def test_data_wins_over_a_variable_and_is_never_expanded():
    assert run("sh", "printf '<%s>' {flags}", {"flags": "-a -b", "y": "no"}, flags="-c {y}") == "<-c {y}>"


@pytest.mark.parametrize(
    ("template", "printed"),
    [
        ("printf '<%s>' {files}", "<a b><c>"),
        ("printf '<%s>' x {none}", "<x>"),
        ("""printf '<%s>' "{files}" --all={files}""", "<a b c><--all=a b c>"),
        ("""v={files}; printf '<%s>' "$v" """, "<a b c>"),
        ("for f in {files}; do printf '<%s>' \"$f\"; done", "<a b><c>"),
    ],
)
def test_a_list_is_one_word_for_each_item_only_when_it_stands_alone(template, printed):
    assert run("sh", template, files=["a b", "c"], none=[]) == printed


@pytest.mark.parametrize(
    ("template", "printed"),
    [
        ("echo a | awk '{print}'", "a"),
        ("echo {} '{{ x }}' '{\"a\": {\"b\": 1}}' {!x} \\${x}", '{} {{ x }} {"a": {"b": 1}} {x} ${x}'),
        ("v=w; w=1; echo ${v} ${!v} ${UNSET:-d} {a,b}", "w 1 d a b"),
        ("cat <<'EOF'\nf'{other}' {ds} $HOME\nEOF", "f'{other}' 2026-05-26 $HOME"),
        ("echo $(( {n} + 1 )) {1..{n}}", "4 1 2 3"),
        ("v=abcdef; a=(p q r s); (( {n} > 2 )) && [[ {n} -eq 3 ]] && echo ${v:{n}} ${a[{n}]}", "def s"),
        ("[[ $(printf %s {x} | wc -c) -eq 3 && {x} == 'a b' ]] && echo yes", "yes"),
        ("echo $'a\\t{ds}'", "a\t2026-05-26"),
        ("sh -c 'echo {ds}'", "2026-05-26"),
    ],
)
def test_ordinary_shell_keeps_its_meaning(template, printed):
    assert run("bash", template, x="a b", n="3", ds="2026-05-26") == printed + "\n"


@pytest.mark.parametrize(
    ("template", "value", "message"),
    [
        *[
            (template, "PATH", "whole number")
            for template in [
                "echo $(( {x} + 1 ))",
                'echo "$(( "{x}" ))"',
                "echo $(( ${n:-{x}} ))",
                "echo $[{x}]",
                "(( {x} ))",
                "for ((i = 0; i < {x}; i++)); do :; done",
                "let n={x}",
                "declare -i n={x}",
                'if [[ "{x}" -gt 1 ]]; then :; fi',
                "function f { [[ a && 1 -eq {x} ]]; }",
                "[[ -v {x} ]]",
                "echo ${v:{x}}",
                "echo ${a[{x}]}",
                "a[{x}]=1",
                "echo >& {x}",
                "cat <<EOF\n$(( {x} ))\nEOF",
            ]
        ],
        ("cat <<'EOF'\n{x}\nEOF", "a b", "quoted here-document"),
        ("cat <<\\EOF\n{x}\nEOF", "it's", "quoted here-document"),
        ("cat <<'EOF'\n{x}\nEOF", "EOF", "spells the delimiter"),
        ("cat <<-'EOF'\n\tE{x}\nEOF", "OF", "spells the delimiter"),
        ("cat <<{x}\na\nEOF", "EOF", "fixed word"),
        ("v=$(cat <<EOF\nEOF); echo {x}", "a b", "shells differ"),
        ("echo $'{x}'", "a b", "shells differ"),
        ("echo $'\\{x}'", "n", "before it"),
        ("echo \"${v:-'{x}'}\"", "a b", "shells differ"),
        ("echo \\{x}", "a", "backslash"),
        ('echo "\\{x}"', "a", "backslash"),
        ('echo `echo "\\\\\\{x}"`', "a", "backslash"),
        ("echo $${x}", "a", r"follows a \$"),
        ("echo {x}", "a\0b", "NUL"),
        ("echo {x}", "\ud800", "surrogate"),
        ("echo " + "$(" * 100 + "{x}", "a", "limit of 64"),
        pytest.param("echo {x}", [str(n) for n in range(20_000)], "128 KB", id="long list"),
    ],
)
def test_what_cannot_be_kept_as_data_is_refused(template, value, message):
    with pytest.raises(InputError, match=message):
        Scope({}, {"x": value}).shell(template, "bash")


def test_an_unknown_shell_takes_only_inert_data():
    scope = Scope({}, {"ds": "2026-05-26", "x": "a b"}, secret=lambda name: "plain")
    assert scope.shell("echo {ds}", "/usr/bin/fish") == ("echo 2026-05-26", {})
    for template in ("echo {x}", "echo ${secret:KEY}"):
        with pytest.raises(InputError, match=r"pwsh.*`env`"):
            scope.shell(template, "pwsh")


def test_secrets_and_the_environment_stay_off_the_command_line():
    scope = Scope(
        {"db": "${DB_URL}"}, {}, environment={"DB_URL": "canary1"}.get, secret=lambda name: "canary2"
    )
    script, carried = scope.shell("load {db} ${secret:KEY} ${DB_URL}")
    assert "canary" not in script
    assert script.endswith(" ${DB_URL}")
    assert sorted(carried.values()) == ["canary1", "canary2"]
    for inside in ("{db}", "${secret:KEY}"):
        with pytest.raises(InputError, match="command line"):
            scope.shell(f"cat <<'EOF'\n{inside}\nEOF")


def test_a_value_longer_than_one_environment_variable_arrives():
    value = "é'" * 150_000
    assert run("sh", "printf %s {x}", x=value) == value


def in_double_quotes(choose, depth):
    pieces = ["{x}", "t", "'", "#", '\\"', "\\\\", ")", "("]
    if depth:
        inner = in_double_quotes(choose, depth - 1)
        pieces += [f"$({script(choose, depth - 1)})", f'${{U:-"{inner}"}}', f"`{script(choose, 0)}`"]
    return choose(pieces) + choose(pieces)


def script(choose, depth):
    words = ["{x}", "w", "'a#{x}'", "'\"'", "\\'", "w#", *[f'"{in_double_quotes(choose, depth)}"'] * 3]
    prints = f"printf '<%s>' {choose(words)}{choose(words)}"
    if not depth:
        return prints
    inner = script(choose, depth - 1)
    forms = ["case a in a) @;; esac", "if :; then @; fi", " ( @ ) | cat", ": # it's )\n@", "f() { @; }; f"]
    forms += ["for case in 1; do @; done", ": $((1<<2)) esac; @", f"cat <<E{depth}\n'{{x}}\"\nE{depth}\n@"]
    return f"{choose(forms).replace('@', inner)}; {prints}"


@pytest.mark.parametrize("shell", SHELLS)
def test_in_generated_scripts_any_value_goes_where_a_plain_word_does(shell):
    choose, value, compared = random.Random(1).choice, "a  b'\"$(echo ran)`echo ran`\\ *;#)}", 0
    for template in (script(choose, 2) for _ in range(60)):
        plain = subprocess.run(
            [shell, "-c", template.replace("{x}", "PLAIN")], capture_output=True, text=True
        )
        if not plain.stderr:
            with suppress(InputError):
                assert run(shell, template, x=value) == plain.stdout.replace("PLAIN", value), template
                compared += 1
    assert compared > 30
