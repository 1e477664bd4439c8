"""Prints what llvm-mca makes of the NEON kernels' inner loops. These are estimates, not timings."""

import argparse
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The most multiply-adds of four floats that each starts in a cycle. LLVM gives the Cortex-A76 the
# older A57's pipelines; the Neoverse N1 is the same core, and has its own.
CPUS = {"cortex-a72": 1, "neoverse-n1": 2}
# Each kernel's header, and a call that has only its usual tile.
KERNELS = {
    "dense": ("gemm", "const GemmJob *j, GemmPlace *p", "gemm_tile(j, p, GEMM_ROWS, GEMM_VECTORS)"),
    "sparse": (
        "sparse",
        "const SparseJob *j",
        "sparse_tile(j, (SparseKind){SPARSE_GROUP_ROWS, SPARSE_VECTORS})",
    ),
    "sparse blocks": (
        "sparse",
        "const SparseJob *j",
        "sparse_tile(j, (SparseKind){SPARSE_BLOCK_ROWS, BLOCK_VECTORS})",
    ),
    "depthwise, pixels": (
        "window",
        "const WindowJob *j",
        "window_loops(j, (WindowKind){3, 1, false, false})",
    ),
    "depthwise, planes": ("window_three", "const WindowJob *j", "three_loops(j, 1)"),
}


def assemble(compiler: list[str], header: str, parameters: str, call: str) -> list[str]:
    source = f'#include "kernels/{header}.h"\nvoid kernel({parameters}) {{ {call}; }}'
    flags = ["-O3", "-std=gnu23", "-D_GNU_SOURCE", '-DSIMD_HEADER="kernels/simd/neon.h"']
    command = [*compiler, *flags, "-Iinclude", "-Isrc", "-S", "-o-", "-xc", "-"]
    text = subprocess.check_output(command, input=source, text=True, cwd=ROOT)
    return [line for full in text.splitlines() if (line := full.split("//")[0].strip())]


def loops(lines: list[str]) -> Iterator[list[str]]:
    """The instructions from each label down to a branch back to it."""
    for end, line in enumerate(lines):
        label = f"{line.split()[-1]}:"
        if re.match(r"(b|[ct]bn?z)\b|b[a-z]{2}\s", line) and label in lines[:end]:
            yield [each for each in lines[lines.index(label) : end + 1] if each[0] != "."]


def multiply_adds(loop: list[str]) -> int:
    return sum(line.startswith("fmla") for line in loop)


def cycles(loop: list[str], cpu: str) -> float:
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=1000"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(report.split("Total Cycles:")[1].split()[0]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="clang-22 --target=aarch64-linux-gnu")
    compiler = parser.parse_args().compiler.split()
    titles = ["loop", "instructions", "multiply-adds", "spills", *CPUS]
    print(f"| {' | '.join(titles)} |\n| --- |{' ---: |' * (len(titles) - 1)}")
    for name, kernel in KERNELS.items():
        loop = max(loops(assemble(compiler, *kernel)), key=lambda x: multiply_adds(x) / len(x))
        spills = sum(bool(re.search(r"\[(sp|x29)\b", line)) for line in loop)
        shares = [f"{multiply_adds(loop) / most / cycles(loop, c):.0%}" for c, most in CPUS.items()]
        cells = [name, len(loop), multiply_adds(loop), spills, *shares]
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
