"""The manual's tables of arguments agree with the ops, and its links lead somewhere."""

import json
import re

import pytest
from argument_tables import PAGE, TABLE, arguments_of, descriptions_in, updated

from kvassay import _native

ROOT = PAGE.parents[1]
OPS_PAGE = PAGE.read_text()
DESCRIPTIONS = {op: descriptions_in(table) for op, table in TABLE.findall(OPS_PAGE)}


def test_every_built_in_op_has_a_table_of_its_arguments():
    assert sorted(DESCRIPTIONS) == sorted(_native.op_names())


def test_the_tables_are_up_to_date():
    assert updated(OPS_PAGE) == OPS_PAGE, "run tests/python/argument_tables.py, as it says"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("| `flat_in` |", "| `flat` |"),
        ("| `pool_out` | updated |", "| `pool_out` | input |"),
        ("| `window_left` | integer | -1 |", "| `window_left` | integer | 0 |"),
    ],
)
def test_a_wrong_name_kind_or_default_is_noticed(old, new):
    wrong = OPS_PAGE.replace(old, new)
    assert updated(wrong) != wrong


@pytest.mark.parametrize("op", DESCRIPTIONS)
def test_every_argument_is_described(op):
    for name, parameter in arguments_of(op).items():
        shape, meaning = DESCRIPTIONS[op][name]
        assert meaning, name
        assert bool(shape) == (parameter["type"] == "tensor"), name


def fits(tensor, description, call):
    """Whether a case's tensor has a dtype and a rank that `int32 or int64 [rows, cols]` allows."""
    words = description.partition("[")[0]
    dtypes = set(re.findall(r"\w+", words))
    if "float" in dtypes:
        dtypes |= {"float16", "bfloat16", "float32"}
    dtypes |= {call[name]["dtype"] for name in re.findall(r"`(\w+)`", words) if call.get(name)}
    ranks = {shape.count(",") + 1 for shape in re.findall(r"\[(.*?)\]", description)}
    has_dtype = "any" in dtypes or tensor["dtype"] in dtypes
    return has_dtype and (not ranks or len(tensor["shape"]) in ranks)


@pytest.mark.parametrize("op", DESCRIPTIONS)
def test_the_corpus_has_the_dtypes_and_ranks_of_the_tables(op):
    cases = {path.name: json.loads(path.read_text()) for path in ROOT.glob(f"corpus/{op}/*.json")}
    valid = {
        name: case["args"]
        for name, case in cases.items()
        if "args" in case and "error" not in case.get("expect", {})
    }
    assert valid
    misfits = [
        f"{file}: {name} is {tensor['dtype']} {tensor['shape']}"
        for file, call in valid.items()
        for name, tensor in call.items()
        if isinstance(tensor, dict) and not fits(tensor, DESCRIPTIONS[op][name][0], call)
    ]
    assert misfits == []


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
