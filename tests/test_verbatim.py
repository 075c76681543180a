"""What the model cannot read must match exactly, and the English around it need not."""

import json
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.text.verbatim import have_one_form, normal_form, spans_differ

SAME_REQUEST = [
    ("How do I reset my password?", "how do i  reset my password"),
    ("HOW DO I RESET IT", "How do I reset it?"),
    ("A dog barks, then sleeps.", "a dog barks ,then sleeps"),
    ("¿Dónde está mi pedido?", "dónde está mi pedido"),
    ("Ich möchte mein Konto löschen.", "ich mo\u0308chte mein konto löschen"),
    ("Πού είναι το δέμα;", "πού είναι το δέμα"),
    ("Я хочу домой", "я хочу домой!"),
    ("Je veux partir.", "je veux partir"),
    ("Где мой заказ?", "где мой заказ"),
    ("如何安装 Python？", "如何安装python"),
    ("أين طلبي؟", "أين طلبي"),
    ("मेरा ऑर्डर कहाँ है।", "मेरा ऑर्डर कहाँ है"),
    ("What is `s[:2]` in Python?", "what is s[:2] in python"),
    ("Is Node.js fast?", "is node.js fast"),
    ('{"a": 1, "b": [true, null]}', '{\n  "b": [true,null],\n  "a": 1\n}'),
    ('Check {"a": "é", "b": 2}.', 'check {"b":2,"a":"\\u00e9"}'),
    ("def f():\n    return 1", "def f():\r\n    return 1\r\n"),
]
LEFT_TO_THE_MODEL = [
    ("states of the us", "States of the US"),
    ("Is 5 mW enough?", "Is 5 MW enough?"),
    ("IS 5 MW ENOUGH", "is 5 mw enough"),
    ("Send 10 Mb", "Send 10 MB"),
    ("Sort 1, 5", "Sort 1,5"),
    ("Add 1 2", "Add 12"),
    ("Find a therapist", "Find a the rapist"),
    ("It costs $1.10", "The price is $1.1"),
    ("Take Tylenol 2.50 ml", "Have 2.5ml of Tylenol"),
    ("Where is the café?", "Where's the cafe"),
    ("Take 5 μg", "Take 5 micrograms"),
    ("Fruit (e.g. figs) and/or nuts in the U.S. at 9:30 a.m. 👍", "Nuts or fruit such as figs, in America, at 9.30"),
    ("Call 555.123.4567 on 12.03.2024", "On 12 March 2024, ring 555-123-4567"),
    ("pls halp, my iPhone wont chrage lol", "My phone does not charge"),
    ("Nadia Petrova defeated Agnieszka Radwańska", "Agnieszka Radwańska lost to Nadia Petrova"),
    ("Find a 3 -star hotel", "Look for a hotel with 3 stars"),
    ("Hi! Which file(s) changed?", "List the changed files"),
    ("What is 2 + 2?", "What is two plus two?"),
    ("Solve 2x + 5 = 11", "Find x if 2x+5=11"),
    ("What is new in v2.4.1?", "Changes in version 2.4.1"),
    ("What does `rm -rf build` do?", "Explain rm -rf build"),
    ("Open https://example.com/a?b=1.", "Please visit (https://example.com/a?b=1)"),
    ("How do you say 猫 in English?", "Translate 猫 into English"),
    ('Translate "Ich möchte mein Konto löschen"', "What does 'ich möchte mein Konto löschen' mean?"),
    ("Fix this:\n```python\nx = [1,\n  2]\n```", "x = [1,\n  2]\nWhat is wrong with it?"),
    ("Explain SELECT a FROM t WHERE b = 1", "What does SELECT a FROM t WHERE b = 1 do?"),
    ('Is {"a": 1, "b": 2} valid?', 'Validate this:\n{\n  "b": 2,\n  "a": 1\n}'),
]
DIFFERENT = [
    ("It came today :)", "It came today :-("),
    ("User: hello\nAssistant: goodbye", "Assistant: goodbye\nUser: hello"),
    ("name,age\nBob,\n,5", "name,age\nBob,,\n5"),
    ("Parse this\na\tb\t\tc", "Parse this\na\t\tb\tc"),
    ("What is 5!", "What is 5?"),
    ("Tell us about it", "Tell us about IT"),
    ("Ich möchte mein Konto löschen", "Ich möchte mein Konto nicht löschen"),
    ("quiero cancelar mi cuenta", "no quiero cancelar mi cuenta"),
    ("Un café avec sucre", "Un café sans sucre"),
    ("wlacz swiatlo", "wylacz swiatlo"),
    ("Licht an", "Licht aus"),
    ("Die Maße stimmen nicht", "Die Masse stimmen nicht"),
    ("Soll ich das Konto löschen? Ja", "Soll ich das Konto löschen? Nee"),
    ("What does schön mean?", "What does schon mean?"),
    ('Translate "je veux partir" for me', 'Translate "je ne veux pas partir" for me'),
    ("What does ik wil mijn account verwijderen mean to you?", "What does ik wil mijn account niet verwijderen mean?"),
    ("How do you say 猫 in English?", "How do you say 狗 in English?"),
    ("如何安装 Python", "如何安装 Java"),
    ("Я хочу удалить аккаунт", "Я не хочу удалить аккаунт"),
    ("What is s[:2]?", "What is s[2:]?"),
    ("What does ls -d do?", "What does ls -D do?"),
    ("Is rm -rf build safe?", "Is rm -rf dist safe?"),
    ("git checkout Main", "git checkout main"),
    ("cd .", "cd .."),
    ("Now run cd .", "Now run cd .."),
    ("steps:\n  - build\n  - test", "steps:\n  - build\n    - test"),
    ("What is 2+3?", "What is 2-3?"),
    ("if x:\n    a()\n    b()", "if x:\n    a()\nb()"),
    ("Fix this:\nx = 1\ny = 2", "Fix this:\ny = 2\nx = 1"),
    ("Fix this: for i in range(3): print(i)", "Fix this: for j in range(3): print(i)"),
    ("1.10", "1.1"),
    ("Python 3.10", "Python 3.1"),
    ("How do I install Python 3.10?", "How do I install Python?"),
    ("Upgrade to 2.4.1", "Upgrade to 2.4.10"),
    ("How do I learn C?", "How do I learn C++?"),
    ("Copy a.txt to b.txt", "Copy b.txt to a.txt"),
    ("Open the log", "Open the log in /var/log"),
    ("Open https://example.com/Ab", "Open https://example.com/ab"),
    ("Write to ann@example.com", "Write to anne@example.com"),
    ("What is getUserId for?", "What is getUserID for?"),
    (r"What does ^\d+$ match?", r"What does ^\d*$ match?"),
    ("What is (2+3)*4?", "What is 2+3*4?"),
    ("What is 2 + 3?", "What is 2 * 3?"),
    ("Explain SELECT a FROM t WHERE b = 'x'", "Explain SELECT a FROM t WHERE b = 'X'"),
    ("Why?\nKeyError: 'name'", "Why?\nKeyError: 'Name'"),
    ('{"a": 1}', '{"a": 1.0}'),
    ('{"a": 1}', '{"a": true}'),
    ('{"a": 1}', '{"a": "1"}'),
    ('{"a": "x"}', '{"a": "X"}'),
    ('{"a": 1, "a": 2}', '{"a": 2}'),
    ('{"a": 1, "a": 2}', '{"a": 2, "a": 1}'),
    ("Sort [1, 2]", "Sort [2, 1]"),
    ('print({"a": 1, "b": 2})', 'print({"b": 2, "a": 1})'),
    ("from: Rome\nto: Oslo", "from: Oslo\nto: Rome"),
]
PIECES = [*"aA1 \n\t.?!,:-=_/\\`'\"()[]{}é猫я\ud800", "```", "the ", "ls ", "nicht ", '{"a": 1}', "1.10", "x.py"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(("a", "b"), SAME_REQUEST)
def test_one_request_has_one_normal_form(a, b):
    assert normal_form(a) == normal_form(b) != ""
    assert not spans_differ(a, b)


@pytest.mark.parametrize(("a", "b"), LEFT_TO_THE_MODEL)
def test_english_is_neither_merged_nor_vetoed(a, b):
    assert normal_form(a) != normal_form(b)
    assert not spans_differ(a, b)


@pytest.mark.parametrize(("a", "b"), DIFFERENT)
def test_what_the_model_cannot_read_must_match(a, b):
    assert spans_differ(a, b)
    assert spans_differ(b, a)


@settings(max_examples=300)
@given(TEXTS, TEXTS)
def test_the_veto_is_symmetric_and_spares_equal_normal_forms(a, b):
    for other in (b, a.upper(), f" {a}?"):
        assert have_one_form(a, other) == (normal_form(a) == normal_form(other) != "")
    assert spans_differ(a, b) == spans_differ(b, a)
    for other in (a, b, f"{a}?", a.upper()):
        assert not (normal_form(a) == normal_form(other) != "" and spans_differ(a, other))


@given(JSON, JSON)
def test_json_counts_by_its_values_alone(first, second):
    a, b = (json.dumps({"x": value, "a": 0}, sort_keys=True, indent=2) for value in (first, second))
    assert normal_form(a) == normal_form(json.dumps({"x": first, "a": 0}, ensure_ascii=False))
    assert spans_differ(a, b) == (a != b)


@pytest.mark.parametrize(
    "unit", ["[", '{"a":', " [1,", "a(", "a.", "9", "`", "x = ", "SELECT ", "zq. ", "猫 a ", "\ud800"]
)
def test_long_runs_take_no_quadratic_time(unit):
    spans_differ("Licht an", "Licht aus")  # The detector loads once.
    text, start = unit * (60_000 // len(unit)), time.process_time()
    spans_differ(text, f"{text[1:]} b_c")
    assert time.process_time() - start < 3


def test_plain_english_does_not_load_the_detector():
    script = """import sys
from jaxgraph_sts.text.verbatim import spans_differ
assert not spans_differ("Can I take ibuprofen with it?", "Is ibuprofen safe?") and "py3langid" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
