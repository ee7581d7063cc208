"""Run the named benchmarks, or all: python -m benchmarks [ear cache metrics start]."""

import argparse
import importlib
import tempfile
from pathlib import Path

NAMES = ("ear", "cache", "metrics", "start")

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is called {min(unknown)}")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            module = importlib.import_module(f"benchmarks.{name}")
            print(f"\n{name}: {module.__doc__}", flush=True)
            module.run(Path(scratch))
