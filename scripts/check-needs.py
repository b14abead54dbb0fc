#!/usr/bin/env python3
"""Holds the needs that dbgstats reads from machine code against a def-use analysis of clang's -O0 IR.

It shares no code with dbgstats. It exits with 1 if any variable is called unassigned where the IR has it
assigned, or dead where the IR has it live.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

NEEDS = ["unassigned", "dead", "assigned", "live"]
Key = tuple[str, str, int, int]  # function, variable, declared line, line


@dataclass
class Instruction:
    text: str
    line: int
    successors: list[int] = field(default_factory=list)
    predecessors: list[int] = field(default_factory=list)


@dataclass
class Comparison:
    key: Key
    ours: str
    theirs: str
    with_discarded_loads: str


def instructions_of(body: str, lines: dict[str, int]) -> list[Instruction]:
    code: list[Instruction] = []
    labels: dict[str, int] = {}
    # A switch lists its cases on lines of their own.
    for text in re.sub(r"\n {2,}(?=i\d+ -?\d+, label|\])", " ", body).splitlines():
        if label := re.match(r"([\w.]+):", text):
            labels[label[1]] = len(code)
        elif text.strip() and "#dbg_" not in text:
            place = re.search(r"!dbg (!\d+)", text)
            code.append(Instruction(text.strip(), lines.get(place[1], 0) if place else 0))
    for index, instruction in enumerate(code):
        targets = [labels[name] for name in re.findall(r"label %([\w.]+)", instruction.text)]
        ends = targets or instruction.text.startswith(("ret ", "unreachable"))
        instruction.successors = targets if ends else [index + 1]
        for successor in instruction.successors:
            code[successor].predecessors.append(index)
    return code


def reached(starts: set[int], neighbours: Callable[[int], list[int]], stops: set[int]) -> set[int]:
    seen, pending = set(starts), list(starts)
    while pending:
        fresh = {it for it in neighbours(pending.pop()) if it not in seen and it not in stops}
        seen |= fresh
        pending += fresh
    return seen


def lines_before(code: list[Instruction], start: int) -> set[int]:
    """The lines from which control comes here. An instruction of no line, such as a phi, starts none."""
    near = reached(set(code[start].predecessors), lambda at: [] if code[at].line else code[at].predecessors, set())
    return {code[at].line for at in near} - {0}


def discarded_loads(code: list[Instruction]) -> set[int]:
    """Those whose value nothing uses, as in `(void)x->y`. They compile to no code."""
    dropped: set[int] = set()
    while True:
        kept = (it.text.split(" = ", 1)[-1] for at, it in enumerate(code) if at not in dropped)
        used = {name for text in kept for name in re.findall(r"%[\w.]+", text)}
        is_pure = [re.match(r"%\S+ = (load|getelementptr) ", it.text) for it in code]
        unused = {at for at, it in enumerate(code) if is_pure[at] and it.text.split()[0] not in used}
        if unused == dropped:
            return dropped
        dropped = unused


def needs_of(code: list[Instruction], slot: str, ignored: set[int]) -> list[str]:
    """At the start of each instruction. Any use of the slot but a whole load or store may do anything."""
    name = re.escape(slot)
    uses = {at for at, it in enumerate(code) if re.search(rf"ptr (?:\w+ )*{name}[,) ]", it.text + " ")} - ignored
    loads = {at for at in uses if re.search(rf"= load .*, ptr {name},", code[at].text)}
    stores = {at for at in uses if re.match(rf"store (?!ptr {name},).*, ptr {name},", code[at].text)}

    def after(starts: set[int]) -> set[int]:
        return reached({it for at in starts for it in code[at].successors}, lambda at: code[at].successors, set())

    def before(starts: set[int], stops: set[int] = stores) -> set[int]:
        return reached(starts, lambda at: code[at].predecessors, stops)

    others = uses - loads - stores
    stored, escaped, live, may_be_read = after(stores), after(others), before(loads), before(others)
    live_though_escaped = before(loads, stores | others)

    def need(at: int) -> str:
        if at in live_though_escaped if at in escaped else at in stored and at in live:
            return "live"
        if at in escaped or (at in stored and at in may_be_read):
            return "assigned"
        return "dead" if at in stored else "unassigned"

    return [need(at) for at in range(len(code))]


def needs_in_ir(ir: str, counts_discarded_loads: bool) -> dict[Key, str]:
    lines = {it[1]: int(it[2]) for it in re.finditer(r"^(!\d+) = .*!DILocation\(line: (\d+)", ir, re.MULTILINE)}
    pattern = r'^(!\d+) = !DILocalVariable\(name: "(\w+)".*? line: (\d+)'
    variables = {it[1]: (it[2], int(it[3])) for it in re.finditer(pattern, ir, re.MULTILINE)}
    found: dict[Key, str] = defaultdict(lambda: NEEDS[0])
    for function, body in re.findall(r"^define [^@]*@(\w+)\([^\n]*\n(.*?)^}", ir, re.MULTILINE | re.DOTALL):
        code = instructions_of(body, lines)
        ignored = set() if counts_discarded_loads else discarded_loads(code)
        # A branch may compile to nothing, and a phi is the end of an expression that began earlier.
        is_work = [it.line > 0 and not re.match(r"br label|%\S+ = phi", it.text) for it in code]
        entries = [at for at, it in enumerate(code) if it.line > 0 and lines_before(code, at) != {it.line}]
        worked = {it.line for it, works in zip(code, is_work, strict=True) if works}
        entries = [at for at in entries if is_work[at] or code[at].line not in worked]
        for slot, variable in re.findall(r"#dbg_declare\(ptr (%[\w.]+), (!\d+)", body):
            needs = needs_of(code, slot, ignored) if variable in variables else []
            for at in entries if needs else []:
                key = (function, *variables[variable], code[at].line)
                found[key] = max(found[key], needs[at], key=NEEDS.index)
    return found


def compared(source: Path, clang: str, dbgstats: str) -> Iterator[Comparison]:
    def run(*command: str) -> str:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    ir = run(clang, "-O0", "-g", "-w", "-S", "-emit-llvm", str(source), "-o", "-")
    in_ir, with_discarded_loads = needs_in_ir(ir, False), needs_in_ir(ir, True)
    with tempfile.NamedTemporaryFile(suffix=".o") as built:
        run(clang, "-O0", "-g", "-w", "-c", str(source), "-o", built.name)
        for function in sorted({key[0] for key in in_ir}):
            for row in json.loads(run(dbgstats, "explain", built.name, function, "--format", "json"))["rows"]:
                key = (function, row["variable"], row["declared_line"], row["line"])
                if key in in_ir:
                    yield Comparison(key, row["need"], in_ir[key], with_discarded_loads[key])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--dbgstats", default="dbgstats")
    parser.add_argument("sources", nargs="+", type=Path, help="C files")
    options = parser.parse_args()
    with ThreadPoolExecutor(2) as pool:
        files = pool.map(lambda source: list(compared(source, options.clang, options.dbgstats)), options.sources)
        rows = [row for file in files for row in file]

    counts = Counter((row.theirs, row.ours) for row in rows)
    print("| In the IR | " + " | ".join(f"We say {need}" for need in NEEDS) + " |\n|---|" + "--:|" * len(NEEDS))
    for theirs in NEEDS:
        print(f"| {theirs} | " + " | ".join(f"{counts[theirs, ours]:,}" for ours in NEEDS) + " |")
    wrong = {("dead", "unassigned"), ("assigned", "unassigned"), ("live", "unassigned"), ("live", "dead")}
    understated = [row for row in rows if (row.theirs, row.ours) in wrong]
    discarded = sum((row.with_discarded_loads, row.ours) in wrong for row in rows) - len(understated)
    agreed = sum(counts[need, need] for need in NEEDS)
    print(f"\nLines of variables: {len(rows):,}; agreed: {agreed / len(rows):.2%}; understated: {len(understated)}.")
    print("A load whose value is thrown away, as in `(void)x`, leaves no code and is not counted as a use.")
    print(f"If it were, {discarded:,} more lines would be understated.")
    for row in understated:
        print(f"{row.key}: {row.theirs} in the IR, and we say {row.ours}")
    return 1 if understated else 0


if __name__ == "__main__":
    raise SystemExit(main())
