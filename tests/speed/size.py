"""Every method that works from cached outputs, on generated features of ImageNet's size (16 GB of disk)."""

import subprocess
import sys
import time
from pathlib import Path

import yaml

from oodbench import Results
from tests.speed.tools import Generated, python, show

ROWS, QUERIES = 1_281_167, 2_000


def own_memory(process):
    """GiB, without mapped files."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem"))) / 2**20


def report(folder, device, share):
    spec = Generated().spec(folder, round(share * ROWS), QUERIES) | {"postprocessors": "all"}
    (path := folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    print(python("oodbench", "check", path, "--device", device).splitlines()[-1])
    command = [sys.executable, "-m", "oodbench", "run", path, "--device", str(device), "--out", folder / "out"]
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, own_memory(process))
            time.sleep(0.05)
    seconds, entries = time.perf_counter() - began, Results.load(folder / "out").entries
    assert [entry.reason for entry in entries if entry.status == "failed"] == []
    rows = [(e.postprocessor, e.seconds["fit"], e.seconds["score"]) for e in entries if e.status == "ok"]
    print(f"{len(rows)} methods on {round(share * ROWS):,} rows: {seconds:.0f} s, with {peak:.2f} GiB at most.\n")
    show(sorted(rows, key=lambda row: -row[1] - row[2])[:12], "slowest", "fit, s", "score, s")
