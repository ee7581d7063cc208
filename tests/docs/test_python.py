"""The Python examples of the README and of docs/python.md, as they stand."""

import re

import pytest

from tests.crash_tables import export
from tests.wheel import ROOT

PAGES = [(ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/python.md")]
EXAMPLES = [code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL)]


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_fits_a_model(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export().write_csv("crashes.csv")
    export(6, seed=1).drop("severity").write_csv("new-crashes.csv")
    exec(code, names := {})
    assert names["model"].scale != 1, "It has been calibrated."
