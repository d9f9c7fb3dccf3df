"""Mutates a kernel's block sizes, and keeps what is faster: python search.py [CANDIDATES]"""

import random
import sys
from pathlib import Path

import kingpost

KERNEL = Path(__file__).with_name("tiled_matmul.c")


def main() -> None:
    best, best_speedup, sizes = {}, 0.0, {"ROWS": 1, "COLUMNS": 8}
    with kingpost.Evaluator("matmul", set={"M": 64, "N": 128, "K": 96}, threads=1) as evaluate:
        for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 20):
            flags = " ".join(f"-D{name}={size}" for name, size in sizes.items())
            (mine,) = (r for r in evaluate(KERNEL, kernel_flags=flags) if r["role"] == "kernel")
            speedup = mine.get("speedup", 0)
            print(f"{flags}: {mine['status']}, {speedup:.2f}x kingpost")
            if speedup > best_speedup:
                best, best_speedup = sizes, speedup
            name = random.choice(list(best))
            sizes = best | {name: max(1, int(best[name] * random.choice([0.5, 2, 2, 4])))}
    print(f"best: {best}, {best_speedup:.2f}x")


if __name__ == "__main__":
    main()
