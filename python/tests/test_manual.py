"""Runs the manual's Python examples. A comment after a `print` is what that must print."""

import importlib.util
import re
from pathlib import Path

import pytest

import tideline as tl

ROOT = Path(__file__).parents[2]
HAS_TORCH_ON_A_GPU = importlib.util.find_spec("torch") is not None and any(
    each.backend == "cuda" and each.devices for each in tl.discover()
)


def examples_of(page):
    """Each block's source, after as many empty lines as give a traceback the page's own."""
    text = (ROOT / page).read_text()
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


@pytest.mark.parametrize(
    ("page", "with_torch"),
    [("README.md", False), ("docs/python.md", False), ("docs/python.md", True)],
)
def test_examples_print_what_they_say(page, with_torch, capsys):
    if with_torch and not HAS_TORCH_ON_A_GPU:
        pytest.skip("it needs PyTorch and a CUDA device")
    names = {}
    for source in examples_of(page):
        if "import torch" in source and not with_torch:
            continue
        exec(compile(source, page, "exec"), names)
        promised = re.findall(r"^ *print\(.*\)  # (.*)$", source, re.M)
        assert capsys.readouterr().out.splitlines() == promised
    names["rt"].wait_all()
    names["rt"].close()
