import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import CRATES

FASHION = Path("/usr/share/datasets/fashion-mnist")


def printed(folder: Path, name: str, pattern: str, *arguments: str) -> float:
    """Runs an example, checks that it drew its picture, and gives a figure from what it printed."""
    line = [sys.executable, CRATES / f"python/examples/{name}.py", *arguments]
    environment = os.environ | {"MPLBACKEND": "agg"}
    text = subprocess.run(line, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert (folder / f"{name}.png").stat().st_size > 10_000
    return float(re.search(pattern, text)[1])


def test_brunels_network_fires_at_nests_rate(tmp_path: Path) -> None:
    assert 28 < printed(tmp_path, "brunel", r"E ([\d.]+) Hz") < 36


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_is_learnt(tmp_path: Path) -> None:
    assert printed(tmp_path, "fashion", r"accuracy ([\d.]+)%") > 70


def test_the_diode_recovers_the_system_temperature(tmp_path: Path) -> None:
    assert printed(tmp_path, "diode", r"measured ([\d.]+) K") == pytest.approx(30, rel=0.03)


def test_the_fit_recovers_the_speciation_rate(tmp_path: Path) -> None:
    assert 0.003 < printed(tmp_path, "fit_speciation", r"fitted ([\d.e-]+)") < 0.008


def test_dask_spreads_a_sweep(tmp_path: Path) -> None:
    pytest.importorskip("dask")
    assert printed(tmp_path, "dask_sweep", r"falls ([\d.]+)-fold") > 3
