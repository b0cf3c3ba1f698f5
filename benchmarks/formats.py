"""Speed and peak memory of the readers on simulated files: `python -m benchmarks.formats [ROWS]`."""

import csv
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from tagrel_index.features.decoding import decode
from tagrel_index.formats.labels.records import read_records


def write(folder: Path, rows: int) -> None:
    for name, count in (("tenth.csv", rows // 10), ("all.csv", rows)):
        with (folder / name).open("w") as file:
            file.write("image,query,clicks\n")
            file.writelines(f"photos/{n // 7}.jpg,red car {n % 9973},{n % 50}\n" for n in range(count))
    photo = Image.radial_gradient("L").convert("RGB").resize((16_320, 12_240), Image.Resampling.NEAREST)
    photo.save(folder / "200mp.jpg")
    photo.save(folder / "200mp.png", compress_level=1)


def measure(path: Path) -> None:
    start = time.process_time()
    if path.suffix == ".csv":
        rows = sum(1 for _ in read_records("clicks", str(path)))
        took = time.process_time() - start
        with path.open() as file:
            sum(1 for _ in csv.DictReader(file))
        note = f"{rows:,} rows, {took / (time.process_time() - start - took):.1f} times the time of csv.DictReader"
    else:
        note, took = f"to {decode(path.read_bytes()).size}", time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{path.name}: {took:.1f} CPU s, peak {peak:.0f} MB, {note}")


def alone(work, *arguments) -> None:
    """In a process of its own, so that each peak is that of one file."""
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alone(write, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
        for path in sorted(Path(scratch).iterdir()):
            alone(measure, path)
