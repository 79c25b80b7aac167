"""The catalogue agrees with its page, and the cases of other projects' faults still open."""

import importlib
import json
import pkgutil
import re

from kvassay import catalogue
from kvassay._op import Op


def ops_of_the_catalogue():
    for each in pkgutil.iter_modules(catalogue.__path__):
        module = importlib.import_module(f"{catalogue.__name__}.{each.name}")
        for value in vars(module).values():
            if isinstance(value, Op) and value.function.__module__ == module.__name__:
                yield module.__name__, value.name, json.loads(value.spec)["summary"]


def test_the_page_lists_each_op_under_its_module(bench):
    page = (bench.root / "docs/catalogue.md").read_text()
    listed = [
        (module, name, summary)
        for module, table in re.findall(r"### `(.*?)`\n\n(.*?\|\n)(?:\n|\Z)", page, re.DOTALL)
        for name, summary in re.findall(r"^\| `(\w+)` \| (.*) \|[^|]*\|$", table, re.MULTILINE)
    ]
    assert listed == list(ops_of_the_catalogue())
    assert f"holds {len({name for _, name, _ in listed})} " in page


def test_the_page_s_example_is_clean(bench):
    page = (bench.root / "docs/catalogue.md").read_text()
    bench.write("mine.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    bench.assert_clean("mine.py")


def test_each_kept_finding_opens_and_is_described(bench):
    page = (bench.root / "docs/findings.md").read_text()
    cases = sorted(bench.root.glob("findings/*/*.json"))
    assert cases
    for case in cases:
        shown = bench.kvassay("show", case)
        assert shown.returncode == 0, shown.stderr
        assert f"(../{case.relative_to(bench.root)})" in page
