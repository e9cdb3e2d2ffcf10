"""The manual's examples run as they are printed."""

import re
from pathlib import Path

import pytest

from support import run_python

ROOT = Path(__file__).parent.parent
MARKS = dict.fromkeys(
    ("workloads", "kernels", "own-tir", "interpreter", "winograd", "relax", "adding-an-instruction"), ()
)
MARKS |= {"vulkan": pytest.mark.vulkan, "adreno": pytest.mark.opencl}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

EXAMPLES = [
    pytest.param(code, id=page.stem, marks=MARKS.get(page.stem, pytest.mark.long))
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_python(f"{code}print('finished')").endswith("finished\n")
