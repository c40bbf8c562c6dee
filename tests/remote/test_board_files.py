import hashlib
import os
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from edgeproof.errors import StageError
from edgeproof.remote.libraries import Installer, Need, needs, pip_failure
from edgeproof.remote.supervisor import BoardCache


def test_the_files_used_longest_ago_make_room(tmp_path):
    files = BoardCache(tmp_path, tmp_path, limit=300)
    first, second, third = (files.put([bytes([number]) * 100], 100) for number in range(3))
    for age, name in enumerate((first, second, third)):
        os.utime(files.folder / name, (age, age))
    assert files.get(first).read_bytes() == bytes(100)
    fourth = files.put([b"a" * 50, b"b" * 50], 100)
    assert fourth == hashlib.sha256(b"a" * 50 + b"b" * 50).hexdigest()
    assert {path.name for path in files.folder.iterdir()} == {first, third, fourth}
    larger_than_the_limit = files.put([bytes(400)], 400)
    assert [path.name for path in files.folder.iterdir()] == [larger_than_the_limit]


def test_a_damaged_file_counts_as_missing(tmp_path):
    files = BoardCache(tmp_path, tmp_path, limit=300)
    name = files.put([b"engine"], 6)
    (files.folder / name).write_bytes(b"")
    assert files.get(name) is None


def test_a_board_gets_versions_that_the_project_accepts():
    declared = {need.name: need.specifier for need in map(Requirement, metadata.requires("edgeproof"))}
    for group in needs(jetson=False).values():
        assert all(need.oldest in declared[need.name] for need in group)
    assert list(map(str, needs(jetson=True)["onnxruntime"])) == ["numpy>=1.26,<2", "onnxruntime>=1.20,<1.21"]


def test_a_library_is_used_only_in_a_version_that_will_do():
    assert Need("numpy", "1.26").is_met()
    assert not any(
        need.is_met() for need in (Need("numpy", "99"), Need("numpy", "1", "1.9"), Need("none", "1"))
    )


BUILD_LOG = """Building wheels for collected packages: pycuda
  error: subprocess-exited-with-error
      {}
      compilation terminated.
      error: command '/usr/bin/aarch64-linux-gnu-g++' failed with exit code 1
      [end of output]

  note: This error originates from a subprocess, and is likely not a problem with pip.
  ERROR: Failed building wheel for pycuda
Failed to build pycuda
ERROR: Could not build wheels for pycuda, which is required to install pyproject.toml-based projects
"""


@pytest.mark.parametrize(
    ("cause", "fix"),
    [
        ("src/cpp/cuda.hpp:14:10: fatal error: cuda.h: No such file or directory", "install nvidia-jetpack"),
        ("/usr/bin/ld: cannot find -lcurand: No such file or directory", "install nvidia-jetpack"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "ran out of memory"),
        ("src/cpp/cuda.hpp:856:9: error: too few arguments to function", "did not compile"),
    ],
)
def test_a_failed_compile_is_not_blamed_on_the_network(cause, fix):
    said = pip_failure(BUILD_LOG.format(cause))
    assert cause in said and fix in said and "internet" not in said


def test_the_log_of_a_failed_install_outlasts_the_login(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    (scratch := tmp_path / "scratch").mkdir()
    with pytest.raises(StageError, match=rf"must reach a package index.* log is {tmp_path}/pip\.log"):
        Installer(tmp_path, scratch, print, None, None)._install([Need("pillow", "999")])
    assert "No matching distribution found for pillow>=999" in (tmp_path / "pip.log").read_text()
