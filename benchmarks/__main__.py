"""Every benchmark in turn, each in a process of its own. One alone runs as `python -m benchmarks.arrays`."""

import argparse
import subprocess
import sys

_PLAIN = "series catalogue statistics robust overheads growth tables features live resolution serving command charts"
PARTS = {"arrays": ["--save"]} | {part: [] for part in _PLAIN.split()}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}, or clusters")
for part in parser.parse_args().parts:
    print(f"\n## {part}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *PARTS.get(part, [])], check=True)
