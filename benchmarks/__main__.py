"""Run the speed benchmarks one after another, or those that are named."""

import os
import subprocess
import sys

ALL = (
    "interfaces",
    "commands",
    "dicom",
    "patches",
    "crf",
    "evaluate",
    "cohort",
    "mdgru",
    "training",
    "triton_transport",
    "jobs",
    "cine",
    "workers",
    "search",
)

os.environ.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
failed = []
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
