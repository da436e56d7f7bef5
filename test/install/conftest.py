# SPDX-License-Identifier: BSD-3-Clause

from pathlib import Path

import pytest
from install_support import BUILD, REPO, main_job, make, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation staged under DESTDIR, and then moved to a path with a space in it."""
    top = tmp_path_factory.mktemp("installed")
    run(*make(BUILD, "install", "PREFIX=/opt/mls", f"DESTDIR={top}/staged here"))
    assert [path.name for path in (top / "staged here").iterdir()] == ["opt"]
    return (top / "staged here/opt/mls").rename(top / "moved here")


@pytest.fixture(scope="session")
def volume(prefix, tmp_path_factory):
    """The folder in which the installation did the main job."""
    folder = tmp_path_factory.mktemp("volume")
    main_job(prefix, folder)
    return folder


@pytest.fixture(scope="session")
def cached_spdk():
    """The prefix in the cache. Beside it are SPDK's built tree and its own installation."""
    return Path(run(REPO / "scripts/deps/spdk").splitlines()[-1])
