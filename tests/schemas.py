"""Varied JSON Schemas, each with values that its grammar must take, and a driver for grammars."""

import json
import subprocess
from typing import Literal

import jsonschema
from pydantic import BaseModel, Field


def record(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required}


def of(kind, **keywords):
    return {"type": kind, **keywords}


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    name: str | None = Field(None, max_length=6)


class Home(BaseModel):
    pets: list[Cat | Dog] = Field(max_length=3)
    first: Cat | Dog = Field(discriminator="kind")
    size: tuple[int, float]
    notes: dict[str, bool] = {}


TEXT, WHOLE, FLAG = of("string"), of("integer"), of("boolean")
SHORT = of("string", maxLength=8)
TREE = record(["value"], value=FLAG, children=of("array", items={"$ref": "#"}, maxItems=2))
LIST = {"$defs": {"a/b": {"anyOf": [of("null"), record(next={"$ref": "#/$defs/a~1b"})]}}}
CAT = {"kind": "cat", "lives": 9}
SCHEMAS = [
    (True, [None, [1, {"a": [-0.5, "b"]}], 1e-07]),
    (of("object"), [{}, {"a": 1, "é": {"b": []}}]),
    (TEXT, ["", 'a"\\\n\t/\b', "你好 🙂\x7f\x01"]),
    (of("string", minLength=2, maxLength=3), ["ab", "🙂\n\x01"]),
    (of("string", minLength=5), ["abcdefghijkl"]),
    (of(["string", "null"], maxLength=1), [None, "é"]),
    (WHOLE, [0, -12, 2**53]),
    (of("integer", minimum=-15, maximum=230), [-15, 0, 9, 10, 199, 230]),
    (of("integer", exclusiveMinimum=0, exclusiveMaximum=2), [1]),
    (of("integer", minimum=2.5, maximum=2**63 - 1), [3, 10**15]),
    (of("integer", maximum=-100), [-100, -1000]),
    (of("number"), [0, -0.25, 1.5e20]),
    (of("number", minimum=0, maximum=1), [0, 0.0, 0.999999, 1, 1.0]),
    (of("number", exclusiveMinimum=0.1, maximum=0.25), [0.100001, 0.2, 0.25]),
    (of("number", minimum=-90.5, exclusiveMaximum=-0.3), [-90.5, -1, -0.31]),
    (of("number", minimum=-3.4e38, maximum=5), [-12345.5, 5]),
    (of("number", minimum=0, maximum=2**31 - 1), [12.5, 2**31 - 1]),
    (FLAG, [True, False]),
    (
        {"enum": ["a", "ab", 'q"', 1, 1.5, None, [1, "x, y"], {"k": True}]},
        ["ab", 'q"', [1, "x, y"]],
    ),
    (of("string", enum=["on", 7]), ["on"]),
    ({"const": None}, [None]),
    (of("string", pattern=r"^[A-Z]{2}-\d{3,4}$"), ["AB-123", "ZZ-0000"]),
    (of("string", pattern=r"^(?:ab|c+)?\.(x|yz)*?$"), [".", "ccc.xyz"]),
    (of("string", pattern=r"^[^a-y\s]\S\W\D.$"), ["z!-aé"]),
    (of("string", pattern=r'^["\\\u00e9-\u4e00\]-]{1,3}$'), ['"\\Ā', "]-一"]),
    (of("string", pattern="^https://"), ["https://a b"]),
    (of("string", pattern="[#-z]$"), ["é z"]),
    (of("string", pattern="^a$|^(?P<n>[^b])(c*)*$"), ["a", "🙂cc"]),
    (of("string", format="date"), ["2024-02-29", "1999-12-31"]),
    (of("string", format="time"), ["23:59:00.5+01:00"]),
    (of("string", format="date-time"), ["2026-04-30T00:00:00Z"]),
    (of("string", format="duration"), ["P1Y2MT3H", "PT5S", "P2W"]),
    (
        of("string", format="email"),
        ["a.b+c@mail.example.com", "customerservicedepartment.o'neil@a.ie"],
    ),
    (of("string", format="hostname"), ["my-very-long-infrastructure.example"]),
    (of("string", format="ipv4"), ["192.0.2.255"]),
    (of("string", format="ipv6"), ["::1", "2001:db8::8:1"]),
    (
        of("string", format="uri", minLength=1, maxLength=2083),
        ["https://example.com:80/a%20b?c=d#e"],
    ),
    (of("string", format="uuid"), ["123e4567-e89b-12d3-a456-426614174000"]),
    (of("string", format="uuid4"), ["123e4567-e89b-42d3-a456-426614174000"]),
    (of("string", format="ipv4", pattern=r"^10\.0\.0\.\d$"), ["10.0.0.7"]),
    (of("object", propertyNames=TEXT, additionalProperties=FLAG), [{"a": True}]),
    (of("array", items=FLAG), [[], [True, False, True]]),
    (of("array", items=SHORT, minItems=2, maxItems=3, uniqueItems=False), [["a", ""]]),
    (of("array", prefixItems=[FLAG, SHORT], items=False), [[], [True], [True, "a"]]),
    (of("array", prefixItems=[FLAG], items=of("null"), minItems=3), [[True, None, None]]),
    (of("array", maxItems=0), [[]]),
    (record(name=SHORT, age=of("integer", minimum=0, maximum=120)), [{"name": "Al", "age": 7}]),
    (record(["b"], a=FLAG, b=FLAG, c=FLAG), [{"b": True}, {"a": True, "b": True, "c": False}]),
    (record([], a=FLAG, no=False, **{'"\n': FLAG}), [{}, {'"\n': True}]),
    (record(["a", "z"], a=FLAG) | {"additionalProperties": SHORT}, [{"a": True, "z": ""}]),
    (of("object", additionalProperties=of("integer", minimum=1, maximum=3)), [{"a": 1, "b": 3}]),
    (record(type=FLAG, enum=FLAG, format=FLAG), [{"type": True, "enum": True, "format": True}]),
    (TREE, [{"value": True, "children": [{"value": False, "children": []}, {"value": True}]}]),
    (LIST | {"$ref": "#/$defs/a~1b"}, [None, {"next": {"next": None}}]),
    ({"oneOf": [SHORT, of("array", items=FLAG), {"const": 3}]}, ["a", [True], 3]),
    ({"allOf": [record(a=FLAG)], "title": "One", "x-note": 1}, [{"a": True}]),
    (of("integer", anyOf=[{"maximum": -5}, {"minimum": 5}, TEXT]), [-5, 77]),
    (
        Home.model_json_schema(),
        [{"pets": [CAT, {"kind": "dog", "name": None}], "first": CAT, "size": [1, 2.5]}],
    ),
]


def validate(text, schema):
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    jsonschema.Draft202012Validator(schema, format_checker=checker).validate(json.loads(text))


def tool(name, parameters=None, **more):
    described = {"name": name, "description": f"Does {name}."} | more
    return {"type": "function", "function": described | {"parameters": parameters or record()}}


def follow(build, jobs):
    """As tests/tools/follow_grammar.c says."""
    lines = "".join(json.dumps(job) + "\n" for job in jobs).encode()
    command = [build / "tests/tools/follow_grammar"]
    done = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
