"""Numba's cache saves time, and is never required."""

import errno
import runpy
from pathlib import Path

import numba
import pytest
from numba.core import caching

from popout.ops import kernels


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Gives a function that defines a kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "numba"))
    kernels._say_uncached.cache_clear()
    (source := tmp_path / "square.py").write_text("def square(x):\n    return x * x\n")
    return lambda: kernels.serial(runpy.run_path(source, run_name="numba")["square"])


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 30])
def test_a_damaged_cache_is_made_again(fresh_kernel, suffix, kept):
    assert fresh_kernel()(3) == 9
    (file,) = Path("numba").rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    first, second = fresh_kernel(), fresh_kernel()
    assert first(4) == second(4) == 16
    assert not first.stats.cache_hits and second.stats.cache_hits


@pytest.mark.parametrize("step", ["tempfile.TemporaryFile", "os.replace"])
def test_a_read_only_or_full_disk_only_costs_time(fresh_kernel, monkeypatch, caplog, step):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    module, name = step.split(".")
    monkeypatch.setattr(getattr(caching, module), name, refuse)
    assert fresh_kernel()(3) == fresh_kernel()(3) == 9
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
