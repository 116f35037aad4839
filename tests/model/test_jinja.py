"""The interpreter against Jinja itself, as Transformers sets it up."""

import copy
import random
import warnings

import pytest
from jinja_cases import EXPRESSIONS, STATEMENTS, TEMPLATES, VARIABLES
from tokenizer_driver import Driver
from transformers.utils.chat_template_utils import _compile_jinja_template


@pytest.fixture(scope="module")
def interpret(build):
    def interpret(templates, variables=VARIABLES):
        jobs = [{"template": each, "variables": variables} for each in templates]
        return Driver(build, ".").ask("jinja", jobs)

    return interpret


def theirs(template):
    """None if it fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _compile_jinja_template(template).render(copy.deepcopy(VARIABLES))
    except Exception:
        return None


def test_each_feature(interpret):
    for template, ours in zip(TEMPLATES, interpret(TEMPLATES), strict=True):
        assert ours["fault"] is None, (template, ours["cause"])
        assert ours["text"] == theirs(template), template


def assert_same_or_refused(interpret, templates, least_rendered):
    rendered = 0
    for template, ours in zip(templates, interpret(templates), strict=True):
        if ours["fault"] is None:
            assert ours["text"] == theirs(template), template
            rendered += 1
    assert rendered >= least_rendered


def test_random_white_space(interpret):
    draw = random.Random(0)

    def tag():
        opening, closing = draw.choice([("{% ", "set a = 1 %}"), ("{{ ", "1 }}"), ("{# ", "c #}")])
        signs = draw.choices(["", "", "-", "+"], k=2)
        return opening[:2] + signs[0] + " " + closing[:-2] + signs[1] + closing[-2:]

    gaps = [" ", "\n", "\t", "\r\n", "\r", "\xa0", "x", "{", "\n\n"]
    templates = [
        "".join(tag() if draw.random() < 0.4 else draw.choice(gaps) for _ in range(8))
        for _ in range(500)
    ]
    assert_same_or_refused(interpret, templates, 300)


def random_expression(draw, depth):
    values = [*VARIABLES, "missing", "0", "-2", "3", "1.5", "true", "''", "'a'", "' '", "(1, 'a')"]
    if depth == 0:
        return draw.choice(values)
    left, right = random_expression(draw, depth - 1), draw.choice(values)
    operator = draw.choice(["+", "-", "*", "/", "//", "%", "~", "==", "<", ">=", "in", "and", "or"])
    filters = "string length list first last reverse|list join sum max sort unique|list int"
    filters += " float abs"
    filters += " tojson trim upper title dictsort default indent round items|list select|list e"
    methods = "split rsplit strip find rfind count startswith partition get index"
    method = draw.choice(methods.split())
    test = draw.choice(
        ["sequence", "iterable", "mapping", "number", "callable", "defined", "odd", "lower", "none"]
    )
    return draw.choice(
        [
            f"({left} {operator} {right})",
            f"({right} {operator} {left})",
            f"({left} | {draw.choice(filters.split())})",
            f"({left} | {draw.choice(filters.split())})",
            f"({left} | {draw.choice(['join', 'default', 'trim', 'indent', 'sort'])}({right}))",
            f"({left}).{method}({', '.join(draw.choices(values, k=draw.randrange(3)))})",
            f"({left} is {test})",
            f"({left})[{right}]",
            f"({left})[{':'.join(draw.choices(['', '-2', '1', '9', '-1'], k=3))}]",
        ]
    )


def test_random_expressions(interpret):
    draw = random.Random(0)
    templates = [f"{{{{ [{random_expression(draw, draw.randint(1, 3))}] }}}}" for _ in range(2500)]
    assert_same_or_refused(interpret, templates, 700)


@pytest.mark.parametrize(
    "template",
    [
        *["{{ missing.a }}", "{{ word + 1 }}", "{{ 1 // 0 }}", "{{ items.append(1) }}", "{{ 'a }}"],
        *["{{ word.__class__.__mro__ }}", "{{ range(100001) }}", "{% set tool.a = 1 %}", "{{ a"],
        *[
            "{% if 1 %}",
            "{% endif %}",
            "{% break %}",
            "{# a",
            "{{ missing | tojson }}",
            "{{ 1 1 }}",
        ],
        *["{% macro f() %}{% endmacro %}{{ f(1) }}", "{% set a, b = 'abc' %}", "{{ nothing[1:] }}"],
        "{% set n = namespace() %}{% set n._a = 1 %}",
    ],
)
def test_what_jinja_refuses_is_refused(interpret, template):
    assert theirs(template) is None
    assert interpret([template])[0]["fault"] is not None


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("\n{% include 'other' %}", 'line 2: the tag "include" is not supported'),
        ("{% for a in b recursive %}{% endfor %}", "a recursive loop is not supported"),
        ("{{ word | wordwrap }}", 'the filter "wordwrap" is not supported'),
        ("{{ items | map('urlize') }}", 'the filter "urlize" is not supported'),
        ("{{ word is escaped }}", 'the test "escaped" is not supported'),
        ("{{ word.swapcase() }}", 'the function "swapcase" is not supported'),
        ("{{ '%x' % 1 }}", 'the format "%x" is not supported'),
        ("{{ 2 ** 64 }}", "a number beyond 64 bits is not supported"),
        ("{{ raise_exception('No ' ~ word ~ '!') }}", "No …!"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests more than 500 deep"),
        ("{{ " + "(" * 5000 + ")" * 5000 + " }}", "nests more than 500 deep"),
        ("{{ 1" + " + 1" * 5000 + " }}", "nests more than 500 deep"),
        ("{{ ('a' * 100000) * 1000 }}", "writes more than 16"),
        ("{{ [1] * 10 ** 12 }}", "needs more than 512"),
        (
            "{% set a = 'a' * 1000 * 9000 %}{% for b in range(999) if 'b' in a %}{% endfor %}",
            "steps",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_what_we_lack_and_each_limit_is_named(interpret, template, cause):
    [ours] = interpret([template])
    assert ours["fault"] is not None and cause in ours["cause"]


def test_no_operation_makes_a_variables_text_the_templates(interpret):
    """The snowman stands in every string of the variables, and in no template."""
    variables = VARIABLES | {
        "word": "☃a ☃\n☃",
        "quoted": "☃'\"☃",
        "items": ["☃", "b", 1],
        "tool": VARIABLES["tool"] | {"☃": ["☃"], "name": "☃"},
    }
    parts = [f"{{{{ {each} }}}}" for line in EXPRESSIONS for each in [line, *line.split(", ")]]
    shown = 0
    for ours in interpret(parts + STATEMENTS, variables):
        if ours["fault"] is None:
            shown += "☃" in ours["text"] or "2603" in ours["text"]
            assert "☃" not in ours["own"] and "2603" not in ours["own"]
    assert shown > 40
    [ours] = interpret(["<{{ ('a' ~ word.upper()) | replace('A', 'b') | tojson }}>"], variables)
    assert ours["own"] == '<"a___b_________">'
