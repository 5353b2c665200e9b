"""The code in the manual runs, and prints what the manual says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
EXAMPLE = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)
PAGES = [page for page in sorted(DOCS.glob("*.md")) if EXAMPLE.search(page.read_text("utf-8"))]
BREAK = "<end of example>\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    script = tmp_path / "page.py"
    script.write_text("".join(f"{code}print({BREAK!r}, end='')\n" for code, _ in examples), "utf-8")
    for module in re.findall(r"^(?:import|from) (\w+)", script.read_text("utf-8"), re.MULTILINE):
        pytest.importorskip(module)
    printed = subprocess.check_output([sys.executable, script], text=True).split(BREAK)
    assert len(printed) == len(examples) + 1
    for (_, shown), got in zip(examples, printed, strict=False):
        assert not shown or got.strip() == shown.strip()
