# SPDX-License-Identifier: BSD-3-Clause
"""Building against a user's own SPDK, through SPDK_DIR."""

import os
import re
import shutil

import pytest
from install_support import HERE, REPO, configured, follow, main_job, make, refused, run

# These builds are about linking, so they are spared the optimiser.
QUICK = "FLAGS_release=-O0"


@pytest.fixture(scope="module")
def static_spdk(cached_spdk, tmp_path_factory):
    """An installed prefix with no shared libraries, which is SPDK's default.

    Its DPDK lies elsewhere, as after `--with-dpdk=DIR`, and only pkg-config says where.
    """
    spdk = tmp_path_factory.mktemp("static") / "spdk"
    shutil.copytree(cached_spdk, spdk, ignore=shutil.ignore_patterns("*.so", "*.so.*"))
    dpdk = spdk.parent / "dpdk"
    dpdk.mkdir()
    for library in spdk.glob("lib/librte_*"):
        library.rename(dpdk / library.name)
    for package in spdk.glob("lib/pkgconfig/spdk_dpdklibs.pc"):
        package.write_text(package.read_text().replace("Libs:", f"Libs: -L{dpdk}"))
    return spdk


@pytest.fixture(scope="module")
def static_prefix(static_spdk):
    build, prefix = static_spdk.parent / "build", static_spdk.parent / "prefix"
    run(*make(build, QUICK, f"SPDK_DIR={static_spdk}"))
    run(*make(build, QUICK, "install", f"PREFIX={prefix}"))
    assert configured(build, "SPDK_ROOT") == str(static_spdk)
    assert not (prefix / "lib/bdev_mls/spdk").exists()
    return prefix


@pytest.mark.follows("docs/install.md", "With your own SPDK", "In your spdk_tgt")
def test_the_module_loads_into_the_spdk_tgt_of_a_built_tree(reader, cached_spdk, tmp_path):
    tree, prefix = cached_spdk.parent / "spdk", reader.path("/path/to/prefix")
    follow(reader, "With your own SPDK", {"/path/to/spdk": tree}, tmp_path / "build", [QUICK])
    assert configured(tmp_path / "build", "SPDK_ROOT") == str(tree)
    assert not (prefix / "lib/bdev_mls/spdk").exists()

    command, target = reader.take("In your spdk_tgt").strip(), tmp_path / "their_target"
    target.write_text(
        "#!/bin/sh\n"
        f"export LD_LIBRARY_PATH={tree}/build/lib:{tree}/dpdk/build/lib\n"
        f'exec env PATH={tree}/build/bin {command} "$@"\n'
    )
    target.chmod(0o755)
    main_job(prefix, tmp_path, TARGET=target)


@pytest.mark.follows("docs/install.md", "In your program")
def test_the_module_links_statically_into_a_users_program(
    reader, static_spdk, static_prefix, volume
):
    shutil.copy(HERE / "user_app.c", reader.lab.dir / "app.c")
    places = {"/path/to/prefix": static_prefix, "/path/to/spdk/build": static_spdk}
    follow(reader, "In your program", places)
    program = reader.lab.dir / "app"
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


@pytest.mark.parametrize("named_by", ["SPDK", "pkg-config"])
def test_an_isal_crypto_that_is_installed_apart_is_found(cached_spdk, tmp_path, named_by):
    """As after `--with-isal-crypto=DIR`, and after `--with-isal-crypto` with no folder."""
    spdk, isal, build = tmp_path / "spdk", tmp_path / "isal", tmp_path / "build"
    shutil.copytree(cached_spdk, spdk, copy_function=os.symlink)
    for part in "lib/libisal_crypto.a", "include/isa-l_crypto":
        (isal / part).parent.mkdir(parents=True)
        (spdk / part).rename(isal / part)
    syslibs = spdk / "lib/pkgconfig/spdk_syslibs.pc"
    text = re.sub(r"-L\S+", "", syslibs.read_text())
    syslibs.unlink()
    syslibs.write_text(text)
    configure = REPO / "scripts/deps/configure", build
    assert "libisal_crypto.a" in refused(*configure, SPDK_DIR=spdk, PKG_CONFIG_PATH=isal)

    if named_by == "SPDK":
        syslibs.write_text(text.replace("Libs:", f"Libs: -L{isal}/lib"))
    else:
        package = f"libdir={isal}/lib\nName: isal\nDescription: isal\nVersion: 2.26\n"
        (isal / "libisal_crypto.pc").write_text(package)
    run(*configure, SPDK_DIR=spdk, PKG_CONFIG_PATH=isal)
    assert configured(build, "ISAL_CRYPTO") == f"{isal}/lib/libisal_crypto.a"
    assert (build / "deps/isa-l_crypto").readlink() == isal / "include/isa-l_crypto"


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
