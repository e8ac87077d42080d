"""Running the code that the manual shows."""

import re


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def run(*examples):
    names = {}
    for example in examples:
        exec(example, names)
    return names
