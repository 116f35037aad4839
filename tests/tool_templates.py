"""Small chat templates, each with one of the ways in which models write calls."""


def template(calls):
    return (
        "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% if m.tool_calls %}{% set calls = m.tool_calls | map(attribute='function') | list %}"
        + calls
        + "{% endif %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def each_call(body, between=""):
    return "{% for c in calls %}{{ '" + between + "' if not loop.first }}" + body + "{% endfor %}"


OBJECT = '{"name": "{{ c.name }}", "%s": {{ c.arguments | tojson }}}'
MEMBERS = (
    "{% for key, value in c.arguments | items %}<parameter={{ key }}>\n"
    "{{ value if value is string else value | tojson }}\n</parameter>\n{% endfor %}"
)
TEMPLATES = {
    "tags": template(each_call(f"<call>\n{OBJECT % 'arguments'}\n</call>", "\\n")),
    "bare": template(
        "{{ raise_exception('one call') if calls[1] }}" + each_call(OBJECT % "parameters")
    ),
    "list": template("<|endoftext|>[" + each_call(OBJECT % "arguments", ", ") + "]"),
    "name": template(each_call("[CALL]{{ c.name }}[ARGS]{{ c.arguments | tojson }}")),
    "members": template(
        each_call("<call>\n<function={{ c.name }}>\n" + MEMBERS + "</function>\n</call>", "\\n")
    ),
}
