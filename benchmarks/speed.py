"""Times Flawbox through every door, on small, usual and very large input. Use a quiet machine.

python -m benchmarks.speed [PART ...] [--board BUNDLE] [--layer BUNDLE]
"""

import argparse
import subprocess
import sys

from benchmarks.running import run_flawbox

PARTS = {
    "commands": ["commands"],
    "daemon": ["box_speed", "demo:board"],
    "daemon-small": ["box_speed", "demo:board", "--size", "640x480"],
    "daemon-layers": ["box_speed", "demo:layer"],
    "touch": ["screen"],
    "layers": ["layers"],
    "calibration": ["calibration"],
    "history": ["history"],
}


def module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.{name}", *arguments]


def ratio(task: str, bundle: str) -> None:
    peer = float(subprocess.check_output(module("yardsticks", task)))
    for options in ((), ("--variant", "float32")):
        own = run_flawbox("bench", bundle, "--json", "--frames", 30, *options).json()
        print(
            f"{task}, {own['model']}, {own['variant']}: {1000 * own['seconds_per_frame']:.0f} ms, "
            f"{peer / own['seconds_per_frame']:.1f}x the yardstick's {peer:.2f} s; "
            f"alone {1000 * own['latency_seconds']:.0f} ms, "
            f"{own['share_outside_network']:.0%} of it outside the network"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of ratios, {', '.join(PARTS)}; default: all")
    parser.add_argument("--board", default="demo:board")
    parser.add_argument("--layer", default="demo:layer")
    given = parser.parse_args()
    for part in given.parts or ["ratios", *PARTS]:
        print(f"\n== {part}", flush=True)
        if part == "ratios":
            ratio("board", given.board)
            ratio("layer", given.layer)
        else:
            subprocess.run(module(*PARTS[part]), check=True)


if __name__ == "__main__":
    main()
