"""The schema compiler, against the jsonschema package."""

import json
import random

from schemas import FLAG, SCHEMAS, TEXT, WHOLE, follow, of, record, tool, validate


def spell(value):
    return json.dumps(value, ensure_ascii=False)


def test_every_text_is_valid_and_usual_values_are_among_them(build):
    jobs = [{"schema": s, "samples": 60, "texts": list(map(spell, v))} for s, v in SCHEMAS]
    for job, result in zip(jobs, follow(build, jobs), strict=True):
        assert all(result["accepted"]) and len(result["samples"]) >= 15, (job, result)
        for text in result["samples"] + job["texts"]:
            validate(text, job["schema"])


def test_a_range_has_all_of_its_numbers_and_no_others(build):
    draw = random.Random(0)
    jobs, expected = [], []
    for _ in range(150):
        scale = draw.choice([1, 1, 10, 1000])
        low, high = sorted(draw.randint(-3000, 3000) // draw.choice([1, 30, 999]) for _ in "ab")
        high += 2
        units = [end + step for end in (low, high, 0, 100, -1000) for step in (-1, 0, 1)]
        units += [draw.randint(low, high) for _ in range(10)]
        is_open = draw.random() < 0.5
        ends = ["exclusiveMinimum", "exclusiveMaximum"] if is_open else ["minimum", "maximum"]
        bounds = dict(zip(ends, (low / scale, high / scale), strict=True))
        schema = of("integer" if scale == 1 else "number", **bounds)
        jobs.append({"schema": schema, "texts": [f"{each / scale:g}" for each in units]})
        expected.append([low + is_open <= each <= high - is_open for each in units])
    assert [result["accepted"] for result in follow(build, jobs)] == expected


def test_what_is_not_json_or_not_text_is_not_taken(build):
    texts = ['"\n"', '"\\x"', '"\\ud83d"', "01", "1.", "-", "[1,]", '{"a"}', "nul", "1 1", ""]
    [result] = follow(build, [{"schema": True, "texts": texts}])
    assert not any(result["accepted"])


UNENFORCED = [
    ("multipleOf", of("integer", multipleOf=3)),
    ("uniqueItems", of("array", uniqueItems=True)),
    ("contains", of("array", contains=FLAG)),
    ("items", of("array", items=[FLAG])),
    ("not", {"not": FLAG}),
    ("if", {"if": FLAG, "then": {"const": True}}),
    ("patternProperties", of("object", patternProperties={"a": FLAG})),
    ("propertyNames", of("object", propertyNames={"maxLength": 1})),
    ("minProperties", of("object", minProperties=1)),
    ("dependentRequired", of("object", dependentRequired={"a": ["b"]})),
    ("allOf", {"allOf": [TEXT, {"maxLength": 1}]}),
    ("oneOf", {"oneOf": [WHOLE, of("number")]}),
    ("oneOf", {"oneOf": [record([], kind={"const": 1}), record([], kind={"const": 2})]}),
    ("properties", record([], a=FLAG) | {"anyOf": [{"required": ["a"]}]}),
    ("maxLength", of("string", pattern="^a+$", maxLength=2)),
    ("maxLength", of("string", format="date", maxLength=9)),
    ("minLength", {"enum": ["a", "bb"], "minLength": 2}),
    ("format", of("string", format="json-pointer")),
    ("pattern", of("string", pattern="^(?=a)b$")),
    ("pattern", of("string", pattern=r"^(a)\1$")),
    ("pattern", of("string", pattern="^(a$")),
    ("$ref", {"$ref": "other.json"}),
    ("type", of("text")),
    ("minLength", of("string", minLength=-1)),
    ("const", {"const": 2**53 + 1}),
]


def test_a_keyword_that_is_not_enforced_is_named_unless_a_tool_is_not_strict(build):
    schemas = [record(inner=schema) for _, schema in UNENFORCED]
    asked = follow(build, [{"schema": schema} for schema in schemas])
    strict = follow(build, [{"tools": [tool("f", schema, strict=True)]} for schema in schemas])
    for (keyword, _), *results in zip(UNENFORCED, asked, strict, strict=True):
        for result in results:
            assert f'"{keyword}", under "inner"' in result["error"]
    jobs = [{"tools": [tool("f", schema)], "must_call": True, "samples": 5} for schema in schemas]
    assert all(result["samples"] for result in follow(build, jobs))


def test_a_schema_with_no_value_or_no_end_is_refused(build):
    wide = {"$defs": {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(14)}}
    wide["$defs"]["d14"] = FLAG
    deep = FLAG
    for _ in range(200):
        deep = of("array", items=deep)
    cases = [
        (False, "no value"),
        (of("integer", minimum=0.2, maximum=0.8), "no value"),
        (record(again={"$ref": "#"}), "no value"),
        (of("array", items=False, minItems=1), "no value"),
        ({"anyOf": [FLAG, {"$ref": "#"}]}, "back to itself"),
        (of("string", minLength=10**9), "too large"),
        (wide | {"$ref": "#/$defs/d0"}, "too large"),
        (of("string", pattern="(){100000}" * 50), "too large"),
        (deep, "too deep"),
    ]
    results = follow(build, [{"schema": schema} for schema, _ in cases])
    assert [
        cause for (_, cause), each in zip(cases, results, strict=True) if cause not in each["error"]
    ] == []


def test_large_limits_do_not_cost_loose_tools_their_answer(build):
    tools = [tool(f"f{n}", record(text=of("string", maxLength=65535))) for n in range(20)]
    assert follow(build, [{"tools": tools, "must_call": True, "samples": 5}])[0]["samples"]
