import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

# dbgstats fills this in with its own path. If that is gone, the one on PATH is used.
DBGSTATS: str = "dbgstats"


class WhyError(Exception):
    pass


class Answer(NamedTuple):
    text: str
    # For each variable of the selected frame whose last known value is still in the machine, how to read it.
    recipes: dict[str, dict[str, Any]]


def ask(options: list[str], file: str, place: str, names: list[str], inlined_callees: int) -> Answer:
    """Runs `dbgstats explain`. The selected frame has `inlined_callees` frames inlined into it at this address."""
    program = shutil.which(DBGSTATS) or shutil.which("dbgstats")
    if program is None:
        raise WhyError("dbgstats is not on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "frames.json")
        text = run([program, "explain", "--details", *options, "-o", path, "--", file, place, *names])
        with open(path, encoding="utf-8") as report:
            frames = json.load(report)["frames"]
    # The report has every frame, so the selected one can be found by counting.
    variables = frames[inlined_callees]["variables"] if inlined_callees < len(frames) else []
    # Inner scopes come last, and hide their namesakes.
    visible = {it["name"]: it for it in variables if it["name"]}
    return Answer(text, {name: it["last_known_value"] for name, it in visible.items() if "last_known_value" in it})


def run(command: list[str]) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if answer.returncode != 0:
        raise WhyError(answer.stderr.strip())
    return answer.stderr + answer.stdout


def value_bytes(
    recipe: dict[str, Any], read_register: Callable[[str], int], read_memory: Callable[[int, int], bytes]
) -> bytes:
    size: int = recipe["bytes"]
    number = read_register(recipe["register"])
    if recipe["memory_offset"] is not None:
        number = int.from_bytes(read_memory(number + recipe["memory_offset"], size), "little")
    low_bits: int = (number + recipe["addend"]) % (1 << 8 * size)
    return low_bits.to_bytes(size, "little")
