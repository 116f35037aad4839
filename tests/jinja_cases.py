"""Templates that between them use all that the interpreter has. They also seed its fuzzing."""
# ruff: noqa: E501

VARIABLES = {
    "word": " Ça va, ß\tİΣ ",
    "quoted": 'it\'s "so"\n\\ \x7f\xa0😀<&>',
    "items": [3, 1, 2.5, None, True, "b", "A"],
    "numbers": [3, 1, 2],
    "tool": {"name": "f", "items": 7, "Z": {"b": [], "a": {}}, "é": [1e-7, 1e22, 0.1]},
    "people": [{"name": "b", "age": 2}, {"name": "A", "age": 2}, {"name": "C", "age": 1}],
    "nothing": None,
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, -2 ** 2, 2 ** 3 ** 2, 7 // -2, -7 % 3, 7.5 // 2, -7.5 % 2, 2 ** -1, true + true
1 ~ 2 * 3, 'a' 'b', 1_000, 0x1f, 0b11, 0o17, 1e3, 1.5E-5, 1e16, 123456789.125, -0.0, +1
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0, 'a' <= 'b', [1, 2] < [1, 3], (1,) != [1], not 1 == 2
0 or 'x', 1 and [], none or missing, 'a' if 0 else 'b' if 0 else 'c', ('a' if 0)
'a' in word, 4 not in numbers, 'name' in tool, 1 in missing, {'a': {'b': 1}} == {'a': {'b': 1}}
'\n\t\x41\u00e9\U0001F600\101\q\'', "\"", [], (), (1,), {1: (2, 3), 'a': none,}
word, quoted, items, tool, [quoted, "'", '"'], 'ab' * 2, 2 * [1], [1] + [2], (1,) + (2,)
word[1], word[-2], word[99], word[1:4], word[::-2], items[-2:], items[5:1:-2], items[9:], numbers.0
tool.name, tool['items'], tool.Z.b, tool.absent, nothing.a, tool.pop is defined, word.title is defined
word.strip(), word.lstrip(' Ç'), word.rstrip(), word.split(), word.split(None, 1), word.rsplit(None, 1)
word.split('a'), word.split('a', 1), word.rsplit('a', maxsplit=1), ''.split(), ''.split('a')
word.partition('a'), word.rpartition('a'), word.partition('x'), word.rpartition('x')
'a\r\nb\n\nc\x0bd\n'.splitlines(), 'a\r\nb\r'.splitlines(true), '-'.join(['a', 'b'])
word.find('v'), word.rfind('a'), word.find('a', 3), word.find('x'), word.index('ß'), word.count('a')
word.startswith(' Ç'), word.endswith(('x', ' ')), word.startswith('a', 2), word.removeprefix(' ')
word.replace('a', 'xy'), word.replace('', '-', 3), word.replace('a', '', 1), word.removesuffix(' ')
word.upper(), word.lower(), word.title(), 'ßA b'.capitalize(), "it's a-b" | title, 'ΑΣ ΣΑ' | lower
'12'.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), ''.isdecimal(), 'A1'.isupper(), 'a' is lower
'{} {{}} {a:>4}|{:<3}|{:03d} {:.2f}'.format(1, 'é', -5, 2.345, a='x'), '{1}{0}'.format('a', [2])
'%s %r %5d|%-3s|%03d %.1f %%' % ('a', 'b', 4.7, 'c', -1, 0.25), '%(name)s' % tool, '%s' | format(1)
tool.get('name'), tool.get('x'), tool.get('x', 1), tool.keys() | list, tool.values() | length
tool.items() | list, tool | items | list, missing | items | list, items.index('b'), items.count(1)
tool | tojson, quoted | tojson, quoted | tojson(ensure_ascii=true), {1: 2, none: true} | tojson
tool | tojson(indent=2, sort_keys=true), tool | tojson(separators=(',', ':')), items | tojson(indent='\t')
word | trim, word | trim(' Σ'), 5 | trim, word | length, tool | count, missing | length, items | string
missing | default('x'), '' | d('x'), '' | default('x', true), nothing | default(1), word | replace('a', 1)
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, first=true, blank=true), 'a\nb' | indent('>')
quoted | e, '<' | safe + quoted, quoted + '<' | safe, ('<' | safe) ~ '<', '<' | safe | trim + '<'
' 12 ' | int, '1_0' | int, '2.7' | int, 'x' | int(5), -2.7 | int, nothing | int, '1e2' | float, 'x' | float
-3 | abs, -1.5 | abs, 2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 3 | round
word | list, word | first, word | last, word | reverse, numbers | reverse | list, [] | first
items | join(', '), people | join(attribute='name'), numbers | sum, people | sum(attribute='age')
numbers | min, ['b', 'A'] | max, people | max(attribute='age'), ['a', 'A', 'b'] | unique | list
numbers | sort(reverse=true), people | sort(attribute='age,name'), people | sort(true, attribute='age')
tool | dictsort, tool | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value')
people | map(attribute='name') | map('upper') | list, people | map(attribute='x', default=0) | list
items | select | list, items | reject('none') | list, numbers | select('>', 1) | list, nothing | select | list
people | selectattr('age', 'equalto', 2) | list, people | rejectattr('name', 'in', 'AB') | list
'yes' if [] | select else 'no', 'yes' if {}.items() else 'no', [[1, 2]] | map(attribute='0') | list
1 is number, true is integer, 1.0 is float, word is sequence, tool is mapping, missing is iterable
1 is true, false is false, nothing is none, 3 is odd, 4 is not even, 6 is divisibleby 3, range is callable
nothing is sameas none, 1 is sameas true, 1 is in numbers, 2 is ge(2), missing is undefined, 1 is boolean
range(3) | list, range(5, 0, -2) | list, range(4)[1:] | list, dict(tool, name=1), dict([(1, 2)], **{'a': 3})
strftime_now('%Y|%%|%z') | length
""".strip().splitlines()

STATEMENTS = [
    "{% for x in items %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.last }}"
    "{{ loop.previtem }}{{ loop.nextitem }}{{ loop.length }}{{ loop.cycle(1, 2) }}{% endfor %}",
    "{% for p in people if p.age > 1 %}{{ loop.length }}{{ loop.changed(p.age) }}{% endfor %}",
    "{% for k, (a, b) in [(1, 'xy')] %}{{ k }}{{ a }}{{ b }}{% endfor %}{{ k }}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in 'a' %}{% break %}{% else %}c{% endfor %}",
    "{% for x in numbers %}{% if x == 3 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}"
    "{{ x }}{% for y in 'ab' %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set n = 0 %}{% for x in numbers %}{{ n }}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}",
    "{% set s = namespace(n=0) %}{% for x in numbers if s.n < 4 %}{% set s.n = s.n + x %}"
    "{% endfor %}{{ s.n }}{{ s['n'] }}",
    "{% set a, b = 1, 2 %}{% if a %}{% set c = 3 %}{% endif %}{{ b }}{{ c }}",
    "{% set a | upper | trim %} x{% set b = 1 %}{% endset %}{{ a }}{{ b }}",
    "{% set a = word ~ 'x' %}{% set b = a ~ 'y' %}{% set c = a ~ 'z' %}{{ a }}{{ b }}{{ c }}",
    "{% set g = numbers | select %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% macro f(a, b=a ~ 1, word=none) %}{{ a }}{{ b }}{{ word }}{{ late }}{% endmacro %}"
    "{% set late = 'L' %}{{ f() }}{{ f(1, word=2) }}{% for late in 'x' %}{{ f(3, 4) }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(*[5]) }}",
    "{% macro f() %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(1, a=2) }}",
    "{% macro f() %}[{{ caller(1) }}]{% endmacro %}{% call(x) f() %}{{ x }}{% endcall %}",
    "{% for x in 'a' %}{{ word }}{% endfor %}{% set word = 1 %}{{ word }}",
    "{% filter upper %}a{{ word }}{% endfilter %}{% with a = 1, b = a %}{{ a }}{{ b }}{% endwith %}",
    "{% generation %}a{% set b = 1 %}{% endgeneration %}{{ b }}",
    "a\n  {% raw %}\n{{ x }}{% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "  {# a #}\n  {%+ if 1 +%}\n b\r\n\t{% endif %}\n {{ '}}' }} {{- 1 -}} \n {#- c -#} d\n\n",
]

TEMPLATES = ["{{ (" + line + ",) }}" for line in EXPRESSIONS] + STATEMENTS
