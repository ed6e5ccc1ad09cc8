"""The peers' side of each comparison, and the environments that it runs in."""

import subprocess
import sys
from pathlib import Path

from benchmarks.processes import ROOT

ENVIRONMENTS = ROOT / "out" / "peers"
PYTHON = "python3.11"  # the peers have no builds for ours
TORCH = "torch==2.13.0"  # the same for both, and left open it can fetch gigabytes of CUDA
REQUIREMENTS = {
    "recbole": ["recbole==1.2.1", TORCH, "numpy<2", "pandas<3", "setuptools<80", "kmeans-pytorch"],
    "replay": ["replay-rec==0.22.0", TORCH],
    "sparse_dot_topn": ["sparse_dot_topn==1.2.1"],
}


def interpreter(peer: str) -> Path:
    """The Python of a peer's own environment, which is installed on first use."""
    folder, wanted = ENVIRONMENTS / peer, "\n".join(REQUIREMENTS[peer])
    python, marker = folder / "bin" / "python", folder / "installed.txt"
    if not marker.exists() or marker.read_text() != wanted:
        print(f"Installing {peer} in {folder}.", file=sys.stderr)
        subprocess.run([PYTHON, "-m", "venv", str(folder)], check=True)
        install = [str(python), "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]]
        subprocess.run(install, stdout=sys.stderr, check=True)
        marker.write_text(wanted)
    return python
