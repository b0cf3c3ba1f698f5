"""Every speed that tagrel is held to, each beside its baseline in the same run. Prints Markdown.

python -m benchmarks.speed [FOLDER] [--only PART...]

Run it on an otherwise idle machine. A part yields rows of (work, baseline, our seconds, the baseline's seconds, note).
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import features, kernels, mirflickr, regions, throughput

PARTS = {
    part.__name__: part
    for part in (
        kernels.tables,
        kernels.ensemble,
        kernels.vocabulary,
        kernels.large_vocabulary,
        kernels.neighbours,
        features.extraction,
        regions.windows,
        regions.looking,
        throughput.photos,
        throughput.stored,
    )
}


def shown(seconds):
    unit, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= pair[1] or pair[0] == "µs")
    return f"{seconds / size:.3g} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=mirflickr.DEFAULT_FOLDER)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    print("| work | time | baseline | speed against it | |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in arguments.only:
            for work, baseline, ours, theirs, note in PARTS[name](arguments.folder.resolve()):
                ratio = float(f"{theirs / ours:.3g}")
                print(f"| {work} | {shown(ours)} | {baseline} | {ratio:,g} | {note} |", flush=True)


if __name__ == "__main__":
    main()
