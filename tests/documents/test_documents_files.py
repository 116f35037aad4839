"""The document reader, on files as people save them and on what Python's writers produce."""

import csv
import json
import lzma
import os
import random
import threading

import pytest
from document_reader import json_lines, table

TEXTS = ["Where is my order?", "The café’s mug, sadly, broke; £5", 'A 5" "pro" lens', "Two\nlines"]
ROWS = [["id", "text", "topic"], *([number, text, "post"] for number, text in enumerate(TEXTS))]
RECORDS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]
USER = {"role": "user", "content": "Hi"}


def as_documents(texts):
    return [{"text": text} for text in texts]


CSV = table(ROWS)
TSV = table(ROWS, delimiter="\t")
JSONL = json_lines(RECORDS, ensure_ascii=False)
ARRAY = json.dumps(RECORDS, indent=2, ensure_ascii=False)


SAVINGS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": lambda text: f"\ufeff{text}".encode("utf-16be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "no final line end": lambda text: text.rstrip("\n").encode(),
    "blank lines around": lambda text: f"\n \n{text}\n\n".encode(),
    "dos end mark": lambda text: text.encode() + b"\x1a",
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_encodings_and_line_ends(reader, saving):
    for name, content in [("a.csv", CSV), ("a.tsv", TSV), ("a.jsonl", JSONL), ("a.json", ARRAY)]:
        assert reader.documents(name, SAVINGS[saving](content)) == as_documents(TEXTS)


@pytest.mark.parametrize("name", ["data", "-"])
def test_the_beginning_decides_where_the_name_does_not(reader, name):
    for content in [CSV, TSV, JSONL, ARRAY, json.dumps(TEXTS), CSV.replace("topic", "Solved?")]:
        assert reader.documents(name, content) == as_documents(TEXTS)
    assert reader.documents(name, "[]") == []
    assert reader.documents(name, "Tickets\n\n" + CSV, "--column=text") == as_documents(TEXTS)


def test_a_text_file_is_a_table_only_with_a_column(reader):
    unicode_text = SAVINGS["utf-16"](TSV)
    assert reader.documents("a.txt", unicode_text, "--column=text") == as_documents(TEXTS)
    for content, advice in (TSV, b"give --column"), (JSONL, b"end its name with .jsonl"):
        assert reader.documents("a.txt", content) == as_documents(content.splitlines())
        assert advice in reader.run("a.txt", content).stderr


def test_a_file_that_belies_its_extension_is_refused(reader):
    assert "end its name with .jsonl" in reader.refusal("a.csv", JSONL)
    assert "a.jsonl: line 1: the record is not valid JSON" in reader.refusal("a.jsonl", CSV)
    assert reader.refusal("a.csv", ARRAY).count("a.csv") == 1
    assert reader.documents("A.TSV", CSV) == as_documents(TEXTS)


def test_data_that_resembles_a_header_or_a_conversation(reader):
    assert reader.documents("a.csv", "text,type,\nmy PIN,question,urgent\n") == [{"text": "my PIN"}]
    staff = json.dumps([{"name": "A", "role": "admin"}])
    assert reader.documents("a.jsonl", json.dumps({"prompt": staff})) == [{"text": staff}]


def test_a_doubtful_table_is_pointed_out(reader):
    assert b"give --column" in reader.run("-", "#,text\n1,Hi\n").stderr
    assert reader.documents("-", "#,text\n1,Hi\n", "--column=text") == as_documents(["Hi"])


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("windows-1252", "Viel Spaß… £5"),
        ("windows-1250", "Gdzie są moje pieniądze? Děkuji"),
        ("cp1251", "Где мой заказ"),
        ("cp1255", "שלום"),  # iconv holds the last letter back
        ("shift_jis", "注文の表示"),  # one second byte is a backslash
        ("gb18030", "订单在哪里 😀"),
        ("utf-16le", "订单在哪里"),
        ("utf-32be", "Hi"),
    ],
)
def test_other_encodings_are_named_and_never_guessed(reader, encoding, text):
    texts = ["plain"] * 4000 + [text]
    records = json_lines(as_documents(texts), ensure_ascii=False)
    for name, content in ("a.txt", "\n".join(texts)), ("-", records):
        saved = content.encode(encoding)
        assert reader.documents(name, saved, "--encoding", encoding) == as_documents(texts)
        message = reader.refusal(name, saved)
        assert f"line {1 if 'utf' in encoding else 4001}: " in message and "--encoding" in message


def test_a_byte_order_mark_outranks_the_flag(reader):
    for saving in "utf-8-sig", "utf-16", "utf-32":
        found = reader.documents("a.csv", CSV.encode(saving), "--encoding=windows-1250")
        assert found == as_documents(TEXTS)


def test_a_wrong_encoding_is_refused(reader):
    assert "--encoding klingon" in reader.refusal("a.txt", "Hi", "--encoding=klingon")
    assert "line 2: is not cp1252" in reader.refusal("a.txt", b"a\n\x81\n", "--encoding=cp1252")


@pytest.mark.parametrize("field", ["messages", "prompt", "text"])
def test_a_conversation_in_a_string(reader, field):
    value = json.dumps([USER])
    expected = [{"text": value} if field == "text" else {"messages": [USER]}]
    assert reader.documents("a.jsonl", json.dumps({field: value})) == expected
    assert reader.documents("a.csv", table([[field], [value]])) == expected


LAYOUTS = {
    "semicolons": table(ROWS, delimiter=";"),
    "bars": table(ROWS, delimiter="|"),
    "sep line": "sep=;\n" + table(ROWS, delimiter=";"),
    "all quoted": table(ROWS, quoting=csv.QUOTE_ALL),
    "blank rows": table([ROWS[0], [], ROWS[1], ["", " ", ""], *ROWS[2:]]),
    "title": "Tickets, March\n\n" + CSV,
    "padded titles": "Tickets;;\nExported by:;Ana;\n;;\n" + table(ROWS, delimiter=";"),
    "title that is a usual name": "Question\n" + CSV,
    "padded title that is a usual name": "Messages,,\nMarch,,\n" + CSV,
    "line under the header": CSV.replace("topic\n", "topic\n--,:---,-----\n"),
    "line from psql": CSV.replace("topic\n", "topic\n--+----+-----\n"),
    "count of images": table([["text", "images"], *([text, 2] for text in TEXTS)]),
    "capital": CSV.replace("text", "Text"),
    "spaces in the header": CSV.replace("text", " text "),
    "exact name first": CSV.replace("topic", "Text"),
    "best name first": CSV.replace("id,", "question,"),
    "trailing delimiters": table([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "space after commas": "id, text\n" + "".join(f"1, {table([[text]])}" for text in TEXTS),
    "joined files": table(ROWS[:3]) + "\ufeff" + table([ROWS[0], *ROWS[3:]]),
    "one padded column": table([["text"], *([text, ""] for text in TEXTS)]),
    "title above one column": "Tickets\n\n" + table([["text"], *([text] for text in TEXTS)]),
    "comments above one column": "# March\n" + table([["text"], *([text] for text in TEXTS)]),
    "years as names": table([["text", 2023, 2024], *([text, 1, 2] for text in TEXTS)]),
    "question as a name": table([["text", "Was it solved?"], *([text, "no"] for text in TEXTS)]),
    "only column": table([["body"], *([text] for text in TEXTS)]),
    "indented objects": json_lines(RECORDS, indent=2),
    "objects on one line": "".join(map(json.dumps, RECORDS)),
    "objects with no indent": json_lines([{"in": [{}], **each} for each in RECORDS], indent=0),
    "capital key": JSONL.replace('"text"', '"Text"'),
    "nan": json_lines({**record, "score": float("nan")} for record in RECORDS),
    "string lines": json_lines(TEXTS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(reader, layout):
    content = LAYOUTS[layout]
    name = "a.jsonl" if "{" in content or layout == "string lines" else "a.csv"
    assert reader.documents(name, content) == as_documents(TEXTS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "17,question,reset my PIN\n18,complaint,it broke\n"),
        ("a.csv", "cards,question,reset my PIN\nloans,complaint,it is too dear\n"),
        ("a.csv", "cards,question\nloans,complaint\nfees,question\n"),
        ("a.csv", "Where is my card?,question\nIt broke,complaint\n"),
        ("a.csv", "1,question\n2,Where is my card?\n"),
        ("a.csv", "question,2024-05-01\nWhere is my card?,2024-05-02\n"),
        ("a.csv", "Where is my card?,open\nquestion,closed\nIt broke.,open\n"),
        ("a.csv", "What kind?,Body\nquestion,Hello\ncomplaint,It broke\n"),
        ("a.tsv", "\tkind\tbody\na\tquestion\tHello\nb\tcomplaint\tIt broke\n"),
        ("a.csv", "Reset my PIN\nquestion\nWhere is my card?\n"),
        ("a.csv", "Reset my PIN\n\nquestion\n\nWhere is my card?\n"),
        ("a.csv", "Reset my PIN\nHi, question\nYes, please\n"),
        ("a.csv", "Quick question\nWhere is my card?\n"),
        ("a.csv", "Refund\nWhere is my card?\n"),
    ],
)
def test_no_row_is_lost_as_a_header(reader, name, content):
    message = reader.refusal(name, content)
    assert "--column" in message and "header row" in message
    lines = [line for line in content.splitlines() if line]
    assert reader.documents("a.txt", content) == as_documents(lines)


def test_a_doubtful_header_can_be_confirmed(reader):
    content = "Tickets\nquestion\nWhere is my card?\n"
    assert reader.documents("a.csv", content, "--column=question") == [
        {"text": "Where is my card?"}
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("header", ["text", "body", "customer_message"])
@pytest.mark.parametrize(
    "texts",
    [
        ["Hello, world"],
        ["Hello, world", "Goodbye, all"],
        ["Hi, question", "Yes, please"],
        ["Dear Sir,", "plain", "I paid 1,000", "a; b", "one,two,three"],
        ['"Hi", she said', '"Declined" again', 'It says,"no', "a\tb"],
    ],
)
def test_one_column_with_unquoted_commas(reader, name, header, texts):
    content = "\n".join([header, *texts])
    assert reader.documents(name, content) == as_documents(texts)
    quoted = table([[text] for text in TEXTS], quoting=csv.QUOTE_ALL)
    assert reader.documents("a.csv", f"{content}\n{quoted}") == as_documents(texts + TEXTS)


@pytest.mark.parametrize(
    "texts", [['"Hi" she said', "b"], ['"never closed', "b"], ['"Hi"', 'a 5" lens']]
)
def test_quotes_in_unquoted_tsv_are_text(reader, texts):
    content = "text\ttopic\n" + "".join(f"{text}\tpost\n" for text in texts)
    assert reader.documents("a.tsv", content) == as_documents(texts)


def test_cells_keep_their_spaces_and_bare_quotes(reader):
    assert reader.documents("a.csv", 'text,n\n a 5" lens ,1\n') == [{"text": ' a 5" lens '}]


@pytest.mark.parametrize("name", ["a.txt", "a.raw", "-"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "Goodbye, all", "Yes, please"],
        ["Text, call, or write", "Red, green, or blue", "One, two, or three"],
        ["[1] See above", "[2] Ibid."],
        ["{name} wrote:", "[urgent] help"],
        ['"Quoted," she said', '"never closed'],
        [" = Title = ", "\tindented "],
        ["First line", "question", "last line"],
        ["17,question,reset my PIN", "18,complaint,it broke"],
        ["Where is my card?\tquestion\topen", "It broke\tcomplaint\topen"],
        ['"Where is it?"', '"It says ""declined"" again"'],
    ],
)
def test_prose_stays_plain_text(reader, name, lines):
    assert reader.documents(name, "\n \u00a0\n".join(lines)) == as_documents(lines)


@pytest.mark.parametrize(
    "lines", [['{"text": "a"}', "is what it sent"], ['{"a": 1}'], ['["a"]', '["b"]'], ["text", "b"]]
)
def test_text_files_may_quote_data(reader, lines):
    assert reader.documents("a.txt", "\n".join(lines)) == as_documents(lines)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.json", "a.txt", "-"])
def test_empty_files_have_no_documents(reader, name):
    assert reader.documents(name, "") == reader.documents(name, "\n \n") == []


def test_named_pipe(reader, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[CSV.encode()]).start()
    assert reader.documents("pipe", None) == as_documents(TEXTS)


def test_lines_groups_and_gaps_in_a_table(reader):
    content = 'user,body\nana,"a\nb"\n\nbo, \ncy\n'
    assert reader.documents("a.csv", content, "--column=Body", "--group-by=user", "--lines") == [
        {"text": "a\nb", "group": "ana", "line": 2},
        {"unusable": "empty text", "group": "bo", "line": 5},
        {"unusable": "missing field", "group": "cy", "line": 6},
    ]


def test_one_field_serves_a_whole_json_file(reader):
    content = '{"question": "q", "user": 7}\n\n{"text": null,\n"prompt": "p", "user": "bo"}\n{}'
    assert reader.documents("a.jsonl", content, "--group-by=user", "--lines") == [
        {"unusable": "missing field", "group": "7", "line": 1},
        {"text": "p", "group": "bo", "line": 3},
        {"unusable": "missing field", "line": 5},
    ]


def test_conversations_and_token_ids(reader):
    parts = [{"type": "text", "text": "a\0"}, {"type": "text", "text": "b"}]
    logged = [USER, {"role": "assistant", "content": parts, "tool_calls": []}, USER]
    joined = [USER, {"role": "assistant", "content": "a\0b"}, USER]
    ids = [0, 5, 2**31 - 1]
    for field, value, expected in [("messages", logged, joined), ("input_ids", ids, ids)]:
        in_cell = table([[field], [json.dumps(value)]])
        assert reader.documents("a.jsonl", json.dumps({field: value})) == [{field: expected}]
        assert reader.documents("a.csv", in_cell) == [{field: expected}]


def conversation_files(records):
    """The same records as JSON Lines and as a table."""
    cells = [each | {"messages": json.dumps(each["messages"])} for each in records]
    return ("a.jsonl", json_lines(records)), ("a.csv", table([cells[0], *map(dict.values, cells)]))


def test_known_spellings_of_roles(reader):
    spellings = {
        "system": ["developer", "System"],
        "user": ["User", "human", " HUMAN "],
        "assistant": ["gpt", "Assistant", "model", "AI", "bot"],
    }
    given = [{"role": name, "content": "x"} for names in spellings.values() for name in names]
    read = [{"role": role, "content": "x"} for role, names in spellings.items() for _ in names]
    for name, content in conversation_files([{"messages": given}]):
        assert reader.documents(name, content) == [{"messages": read}]


def test_the_fields_beside_a_conversation(reader):
    system = {"role": "system", "content": "Be brief."}
    plain = {"messages": [USER], "system": "", "model": "", "finish_reason": "stop"}
    records = [
        plain,
        plain | {"system": "Be brief."},
        plain | {"system": "Be brief.", "messages": [system, USER]},
        plain | {"system": "Be long.", "messages": [system, USER]},
        plain | {"model": "org/name", "finish_reason": "LENGTH"},
    ]
    for name, content in conversation_files(records):
        assert reader.documents(name, content) == [
            {"messages": [USER]},
            {"messages": [system, USER]},
            {"messages": [system, USER]},
            {"unusable": "a system field that differs from the system turn"},
            {"messages": [USER], "author": "org/name", "is_cut": True},
        ]
    parts = {"messages": [USER], "system": [{"type": "text", "text": "Be brief."}]}
    assert reader.documents("a.jsonl", json.dumps(parts)) == [{"messages": [system, USER]}]
    assert reader.documents("a.csv", "text,system\nIt froze.,Windows\n") == [{"text": "It froze."}]


@pytest.mark.parametrize("cell", [repr([USER]), f"[{USER!r}\n {USER!r}]"], ids=["list", "numpy"])
def test_a_conversation_that_python_printed_is_never_text(reader, cell):
    for field in "messages", "prompt":
        message = reader.refusal("a.csv", table([[field], [cell]]))
        assert "line 2" in message and "pandas" in message and "json.dumps" in message
    [document] = reader.documents("a.csv", table([["text"], [cell]]))
    assert "as Python prints it" in document["unusable"]


@pytest.mark.parametrize("name", ["a.jsonl", "-"])
def test_a_line_that_was_cut_anywhere_is_dropped(reader, name):
    record = {"messages": [{"role": "user", "content": 'é "退" \\ \0 😀 {'}], "n": [-1.5e30, True]}
    whole = json.dumps(record, ensure_ascii=False).encode()
    read, torn = {"messages": record["messages"]}, {"unusable": "a line that was cut short"}
    stumps = [whole[:size] for size in range(1, len(whole))]
    lines = [line for stump in stumps for line in (stump, whole)]
    assert reader.documents(name, b"\n".join(lines)) == [torn, read] * len(stumps)
    joined = b"\n".join(whole[:size] + whole for size in (16, 30, 45))
    assert reader.documents(name, joined) == [torn, read] * 3
    for end in b"", b"\n":
        found = reader.documents(name, b"\n".join([whole, *stumps]) + end)
        assert found == [read] + [torn] * len(stumps)


def test_a_long_run_of_torn_lines_is_read_in_time(reader):
    result = reader.run("a.jsonl", '{"text": "a"}\n' + '{"text": [\n' * 300_000)
    assert result.stdout.count(b"cut short") == 300_000


def test_json_may_be_nested_up_to_the_limit(reader):
    nested = '{"text": "a", "more": ' + "[" * 999 + "]" * 999 + "}"
    assert reader.documents("a.jsonl", nested) == [{"text": "a"}]
    deeper = nested.replace("[]", "[[]]")
    for name, content in ("a.jsonl", deeper), ("a.csv", table([["messages"], [f"[{nested}]"]])):
        message = reader.refusal(name, content)
        assert f"{name}: line " in message and "nested more than 1000 deep" in message


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"messages": [USER, {"role": "assistant", "content": None}]}, "null content"),
        (
            {"messages": [USER, {"role": "assistant", "tool_calls": [{"id": "1"}]}]},
            "a tool call without a name",
        ),
        (
            {"messages": [{**USER, "content": [{"type": "image_url"}]}]},
            "more or fewer images than its turns have places for",
        ),
        ({"messages": [{**USER, "content": [{"type": "audio"}]}]}, "content that is not text"),
        ({"messages": [{"speaker": "human", "value": "Hi"}]}, "turn without a role"),
        ({"messages": [USER, {**USER, "role": "critic\x1b"}]}, r"the unknown role `critic\u001b`"),
        (
            {"messages": [USER], "tools": [{"type": "web"}]},
            "a tool that is no function with a name",
        ),
        ({"messages": [USER], "system": 7}, "content that is not text"),
        ({"messages": []}, "empty text"),
        ({"text": "What is this?", "image": 7}, "an image that is neither a path nor a data: URL"),
        ({"text": " "}, "empty text"),
        ({"text": 42}, "field that is not text"),
        ({"text": "cut \ud83d"}, "half of a Unicode surrogate pair"),
    ],
)
def test_unusable_records(reader, record, reason):
    assert reader.documents("a.jsonl", json.dumps(record)) == [{"unusable": reason}]


REFUSALS = [
    ("a.csv", 'text,n\na,1\n"b,2\nc,3\n', "line 3: a quoted cell is not closed"),
    ("a.csv", 'text,n\n"b,2\n"c",3\n', "line 2: a quoted cell is not closed, or text follows"),
    ("a.csv", "text,n\na,1\nb, c,2\n", "line 3: the row has 3 cells but the header has 2"),
    ("a.csv", "text,n\nb, c,\n", "line 2: the row has 3 cells"),
    ("a.csv", "text\na,1\nb,2\n", "line 2: the row has 2 cells"),
    ("a.csv", 'text\na, b\n"c",2\n', "line 3: the row has 2 cells"),
    ("a.csv", 'text\na, b\n"c\nd\n', "line 3: a quoted cell is not closed"),
    ("a.csv", "text,text\na,b\n", "line 1: 2 columns are named text"),
    ("a.csv", "kind,body\nquestion,a\n", '(columns: "kind", "body"); choose one with --column'),
    ("a.csv", ",kind,body\n0,question,a\n", "--column"),
    ("a.csv", "Where is my order?\nIt is late.\n", "add a header row"),
    ("a.csv", "input_ids\n1 2 3\n", 'line 2: the "input_ids" cell is not a JSON list'),
    ("a.tsv", 'text\tn\n"a\t1\nb"\t2\n', "line 2: a quote may open a cell of several lines"),
    ("a.jsonl", '{"text": "a"}\n{"text": "5" lens"}\n{"text": "c"}', "line 2: the record is not v"),
    ("a.json", '[{"text": "a",\n}]', "line 1: the record is not valid JSON"),
    ("a.jsonl", '{"text": "two\nlines"}\n', "line 1: the record is not valid JSON"),
    ("a.json", '[{"text": "a"\n{"text": "b"}]', "line 1: the record is not valid JSON"),
    ("data", '{"text" "a"}\n', "line 1: the record is not valid JSON"),
    ("a.jsonl", '{"text": "a\\uZZZZb"}', "line 1: the record is not valid JSON"),
    ("a.jsonl", '{"text":' + "[" * 5000, "line 1: has JSON that is nested more than 1000"),
    ("a.jsonl", '{"a": 1}\n{"b": 2}\n', '(fields: "a", "b"); choose one with --column'),
    ("a.jsonl", '{"text": "a", "text": "b"}', "line 1: the record has 2 fields named text"),
    ("a.jsonl", '{"input_ids": [1, -100]}', 'line 1: item 2 of "input_ids" is not a whole'),
    ("a.jsonl", '{"input_ids": "\\u0000"}', "is not a JSON list"),
    ("a.jsonl", '{"input_ids": [1.5]}', "item 1"),
    ("a.jsonl", '{"input_ids": ["1"]}', "item 1"),
    ("a.jsonl", '{"input_ids": [2147483648]}', "item 1"),
    ("a.json", '["a",\n"b"', "line 2: the JSON array is not closed"),
    ("a.json", '["a"]\n["b"]', "line 2: more follows the JSON array"),
    ("a.json", "[1, 2]", "neither an object nor a string"),
    ("a.txt", "café\n".encode() + "café\n".encode("cp1252"), "line 2: is not UTF-8"),
    ("a.txt", b"a\r\nb\r\xf4\x90\x80\x80\n", "line 3: is not UTF-8"),
    ("a.txt", b"a\n\xed\xa0\x80\n", "line 2: is not UTF-8"),
    ("a.txt", "a\nb\n".encode("utf-16")[:-1], "line 2: is not UTF-16LE"),
    ("a.txt", b"Hello there!\r\n" + "Where is my order?\r\n".encode("utf-16le"), "NUL byte"),
    ("a.txt", b"one\ntwo\n\0\0", "line 3: has a NUL byte"),
    ("a.txt", random.Random(1).randbytes(4096), "line 1: is not UTF-8"),
    ("a.csv", lzma.compress(b"text\na\n"), "xz; unpack it"),
    ("a.xlsx", b"PK\3\4\24\0", "save it as CSV"),
    ("absent.csv", None, "check the path"),
    (".", None, "check the path"),
]


@pytest.mark.parametrize(("name", "content", "phrase"), REFUSALS, ids=range(len(REFUSALS)))
def test_refusals(reader, name, content, phrase):
    message = reader.refusal(name, content)
    assert message.startswith(f"error: {name}: ")
    assert phrase in message


@pytest.mark.parametrize("flag", ["--column", "--group-by"])
def test_a_misspelt_field_is_refused(reader, flag):
    for name, content in [("a.csv", CSV), ("a.jsonl", JSONL), ("-", "Hello.\n")]:
        message = reader.refusal(name, content, flag, "txet")
        assert "txet" in message
        assert flag in message
    assert b"named txet" in reader.run("a.txt", CSV, flag, "txet").stderr


def test_a_huge_record(reader):
    text = "word" * 2_000_000
    for name, content in [("a.csv", f"text\n{text}"), ("a.json", f'["{text}"]'), ("a.txt", text)]:
        assert reader.documents(name, content) == [{"text": text}]


SEEDS = [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 60))]


def random_texts(generator, more_pieces=()):
    pieces = [*" ,;|\t\n\"'\\[]{}#é退😀", "text", "word", "\\u0000", '""', "sep=", *more_pieces]
    return ["".join(generator.choices(pieces, k=generator.randint(1, 12))) for _ in range(30)]


def expected_documents(texts):
    return [{"text": text} if text.strip() else {"unusable": "empty text"} for text in texts]


@pytest.mark.parametrize("seed", SEEDS)
def test_round_trip_through_the_csv_writer(reader, seed):
    generator = random.Random(seed)
    columns = {"text": random_texts(generator), "note": random_texts(generator), "id": range(30)}
    names = generator.sample(list(columns), 3)
    content = table(
        [names, *zip(*(columns[name] for name in names), strict=True)],
        delimiter=generator.choice(",;\t"),
        quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        lineterminator=generator.choice(["\n", "\r\n"]),
    ).encode(generator.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    name = generator.choice(["a.csv", "a.tsv", "-"])
    assert reader.documents(name, content) == expected_documents(columns["text"])


@pytest.mark.parametrize("seed", SEEDS)
def test_round_trip_through_the_json_writer(reader, seed):
    generator = random.Random(seed)
    texts = random_texts(generator, ["\0", "\r", "NaN", ",]", "//"])
    records = [{"meta": {"text": [text]}, "text": text} for text in texts]
    options = {"ensure_ascii": generator.random() < 0.5, "indent": generator.choice([None, 1])}
    content = generator.choice([json.dumps, json_lines])(records, **options)
    name = generator.choice(["a.json", "-"])
    assert reader.documents(name, content) == expected_documents(texts)
