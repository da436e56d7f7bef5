# SPDX-License-Identifier: BSD-3-Clause
"""Building against a user's own SPDK, through SPDK_DIR."""

import shutil

import pytest
from install_support import HERE, configured, main_job, make, refused, run

# These builds are about linking, so they are spared the optimiser.
QUICK = "FLAGS_release=-O0"


def install_against(spdk, folder):
    run(*make(folder / "build", QUICK, f"SPDK_DIR={spdk}"))
    run(*make(folder / "build", QUICK, "install", f"PREFIX={folder}/prefix"))
    assert configured(folder / "build", "SPDK_ROOT") == str(spdk)
    assert not (folder / "prefix/lib/bdev_mls/spdk").exists()
    return folder / "prefix"


@pytest.fixture(scope="module")
def static_spdk(cached_spdk, tmp_path_factory):
    """An installed prefix with no shared libraries, which is SPDK's default."""
    spdk = tmp_path_factory.mktemp("static") / "spdk"
    shutil.copytree(cached_spdk, spdk, ignore=shutil.ignore_patterns("*.so", "*.so.*"))
    return spdk


@pytest.fixture(scope="module")
def static_prefix(static_spdk):
    return install_against(static_spdk, static_spdk.parent)


def test_the_module_loads_into_the_spdk_tgt_of_a_built_tree(cached_spdk, tmp_path):
    tree = cached_spdk.parent / "spdk"
    prefix = install_against(tree, tmp_path)
    target = tmp_path / "their_target"
    target.write_text(
        "#!/bin/sh\n"
        f"export LD_LIBRARY_PATH={tree}/build/lib:{tree}/dpdk/build/lib\n"
        f"export LD_PRELOAD={prefix}/lib/libspdk_bdev_mls.so\n"
        f'exec {tree}/build/bin/spdk_tgt "$@"\n'
    )
    target.chmod(0o755)
    main_job(prefix, tmp_path, TARGET=target)


def test_the_module_links_statically_into_a_users_program(static_spdk, static_prefix, volume):
    def pkg_config(*arguments):
        path = f"{static_prefix}/lib/pkgconfig:{static_spdk}/lib/pkgconfig"
        return run("pkg-config", *arguments, PKG_CONFIG_PATH=path).split()

    parts = ["spdk_bdev_mls", "spdk_event_bdev", "spdk_bdev_aio", "spdk_keyring_file"]
    program = static_prefix.parent / "user_app"
    run(
        *("cc", HERE / "user_app.c", "-o", program, *pkg_config("--cflags", "spdk_bdev")),
        *("-Wl,--whole-archive,-Bstatic", *pkg_config("--libs", *parts, "spdk_env_dpdk")),
        "-Wl,--no-whole-archive,-Bdynamic",
        *pkg_config("--libs", "--static", "mls_syslibs", "spdk_syslibs"),
    )
    needed = run("patchelf", "--print-needed", program)
    assert "spdk" not in needed
    assert "mls" not in needed

    first_line = (volume / "plain").read_text().partition("\n")[0]
    assert f"mls0 begins: {first_line}\n" in run(program, volume / "volume.json", "mls0")


def test_mls_tgt_works_with_a_static_spdk(prefix, static_prefix, tmp_path):
    target = static_prefix / "bin/mls_tgt"
    assert "spdk" not in run("patchelf", "--print-needed", target)
    main_job(prefix, tmp_path, TARGET=target)


def test_mls_run_says_that_a_static_spdk_cannot_load_a_module(static_prefix):
    assert "--with-shared" in refused(static_prefix / "bin/mls-run", "spdk_tgt", "--version")


def test_an_old_spdk_is_refused_by_name(tmp_path):
    (tmp_path / "lib/pkgconfig").mkdir(parents=True)
    (tmp_path / "lib/pkgconfig/spdk_bdev.pc").touch()
    (tmp_path / "include/spdk").mkdir(parents=True)
    (tmp_path / "include/spdk/version.h").write_text(
        "#define SPDK_VERSION_MAJOR\t25\n#define SPDK_VERSION_MINOR\t9\n"
    )
    message = refused(*make(tmp_path / "build", f"SPDK_DIR={tmp_path}"))
    assert f"SPDK 25.09 in {tmp_path} is too old" in message
    assert "26.01" in message


def test_a_folder_without_spdk_is_refused(tmp_path):
    message = refused(*make(tmp_path / "build", f"SPDK_DIR={tmp_path}"))
    assert f"{tmp_path} is neither a built SPDK tree nor an installed prefix" in message
