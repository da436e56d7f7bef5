# SPDX-License-Identifier: BSD-3-Clause
"""What `make install` leaves behind."""

import configparser
import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from install_support import BUILD, REPO, configured, environment, follow, make, refused, run

PROGRAMS = ["mls_tgt", "mlsctl", "mls-run"]


def version_macro(name):
    return re.search(rf'{name} "?([\d.]+)', (REPO / "include/mls/version.h").read_text())[1]


def defined_symbols(*arguments):
    lines = run("nm", "--defined-only", "--portability", *arguments).splitlines()
    return {line.split()[0] for line in lines if line and not line.endswith(":")}


def test_the_main_job_works_from_a_moved_installation(volume):
    assert (volume / "back").read_bytes() == (volume / "plain").read_bytes()


@pytest.mark.follows("docs/install.md", "Building", "Installing under a prefix")
def test_the_manuals_commands_build_and_install(reader, lab):
    follow(reader, "Building")
    reader.prelude = f'sudo() {{ DESTDIR={lab.dir}/root "$@"; }}'
    follow(reader, "Installing under a prefix", {"$HOME": lab.dir})
    for prefix in (reader.path("/usr/local"), lab.dir / ".local"):
        assert version_macro("MLS_VERSION") in run(prefix / "bin/mls_tgt", "--version")


def test_nothing_leads_back_to_the_checkout_or_the_cache(prefix):
    gone = [REPO, REPO / BUILD]
    if configured(BUILD, "SPDK_BUNDLED"):
        gone.append(configured(BUILD, "CACHE"))
    for path in prefix.rglob("*"):
        if path.is_symlink():
            reaches = str(path.resolve(strict=True))
        elif path.is_dir() or path.suffix == ".a" or path.is_relative_to(prefix / "share/doc"):
            continue
        elif path.read_bytes().startswith(b"\x7fELF"):
            reaches = run("patchelf", "--print-rpath", path)
        else:
            reaches = path.read_text(errors="replace")
        assert not [place for place in gone if f"{place}/" in reaches], path


@pytest.mark.parametrize("program", PROGRAMS)
def test_version_names_ours_and_the_format(prefix, program):
    line = run(prefix / "bin" / program, "--version")
    assert version_macro("MLS_VERSION") in line
    assert f"format {version_macro('MLS_FORMAT_VERSION')}" in line
    # mlsctl has no SPDK in it.
    assert program == "mlsctl" or f"SPDK {configured(BUILD, 'SPDK_VERSION')}" in line


def test_each_installed_program_has_a_version_and_a_sound_manual_page(prefix):
    programs = list((prefix / "bin").iterdir())
    assert {*PROGRAMS, "mls-metrics"} <= {program.name for program in programs}
    for program in programs:
        assert version_macro("MLS_VERSION") in run(program, "--version")
        page = prefix / f"share/man/man1/{program.name}.1"
        assert run("groff", "-t", "-man", "-ww", "-z", page) == ""


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["mls_tgt", "--no-hu"], "--no-huge"),
        (["mls-run", "bdevi"], "bdevio"),
        (["mls-run", "rpc.py", "bdev_mls_cr"], "bdev_mls_create"),
    ],
)
def test_completion_offers_the_word(prefix, words, offered):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        read -r -a spec < <(complete -p "$1")
        "${spec[-2]}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    completion = prefix / "share/bash-completion/completions" / words[0]
    output = run("bash", "-c", script, completion, *words, PATH=f"{prefix}/bin:/usr/bin:/bin")
    assert output.split() == [offered]


def test_the_commands_of_the_systemd_unit_start_a_volume(prefix, volume, tmp_path):
    text = (prefix / "lib/systemd/system/mls_tgt.service").read_text()
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read_string(text)
    options = re.search('MLS_TGT_OPTIONS=(.*)"', text)[1]

    def command(key):
        line = unit["Service"][key]
        line = line.replace("/opt/mls", str(prefix)).replace("/run/bdev_mls", str(tmp_path))
        line = line.replace("${MLS_TGT_CONFIG}", str(volume / "saved.json"))
        return shlex.split(line.replace("$MLS_TGT_OPTIONS", f"{options} --disable-cpumask-locks"))

    assert unit["Service"]["Type"] == "notify"
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(str(tmp_path / "notify"))
    manager.settimeout(120)
    env = environment(NOTIFY_SOCKET=tmp_path / "notify")
    with manager, subprocess.Popen(command("ExecStart"), env=env) as target:
        try:
            assert manager.recv(100) == b"READY=1"
            rpc = [prefix / "bin/mls-run", "rpc.py", "-s", tmp_path / "rpc.sock"]
            bdevs = run(*rpc, "bdev_get_bdevs")
            maps = Path(f"/proc/{target.pid}/maps").read_text()
        finally:
            target.terminate()
    assert target.returncode == 0
    assert '"name": "mls0"' in bdevs
    assert f"{configured(BUILD, 'CACHE')}/" not in maps or not configured(BUILD, "SPDK_BUNDLED")


def test_the_engine_exports_its_public_headers_and_nothing_else(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include/mls").glob("*.h"))
    declared = set(re.findall(r"^MLS_API\b[^;(]*?(\w+)\s*[(;\[]", headers, re.MULTILINE))
    assert "mls_volume_open" in declared
    assert defined_symbols("--dynamic", prefix / "lib/libmls.so") == declared


def test_the_module_exports_nothing(prefix):
    assert defined_symbols("--dynamic", prefix / "lib/libspdk_bdev_mls.so") == set()


def test_no_name_in_the_static_module_can_clash_with_a_users(prefix):
    names = defined_symbols("--extern-only", prefix / "lib/libspdk_bdev_mls.a")
    assert "mls_volume_open" in names
    assert {name for name in names if "mls" not in name.lower()} == set()


def test_each_public_header_compiles_alone_as_strict_c11(prefix):
    headers = list((prefix / "include/mls").glob("*.h"))
    assert headers
    for header in headers:
        flags = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        source = ["-include", header, "-include", "stddef.h", "-xc", "/dev/null"]
        assert run("cc", *flags, f"-I{prefix}/include", *source) == ""


@pytest.mark.parametrize("static", [False, True])
def test_a_program_links_the_engine_through_pkg_config(prefix, tmp_path, static):
    # pkg-config cannot hand a path with a space to a compiler.
    link = tmp_path / "prefix"
    link.symlink_to(prefix)
    query = ["pkg-config", "--cflags", "--libs", "mls", *(["--static"] if static else [])]
    flags = run(*query, PKG_CONFIG_PATH=link / "lib/pkgconfig").split()
    flags = ["-l:libmls.a" if static and flag == "-lmls" else flag for flag in flags]
    source = tmp_path / "user.c"
    source.write_text(
        "#include <mls/volume.h>\n"
        "void (*volatile used)(void) = (void (*)(void))mls_volume_open;\n"
        "int main(void) { return used == 0; }\n"
    )
    run("cc", source, "-o", tmp_path / "user", *flags)
    run(tmp_path / "user", LD_LIBRARY_PATH=link / "lib")
    assert ("libmls.so" in run("patchelf", "--print-needed", tmp_path / "user")) != static


def test_mls_run_names_the_tools_it_knows(prefix):
    message = refused(prefix / "bin/mls-run", "bdevpref")
    assert "unknown tool 'bdevpref'" in message
    assert "bdevperf" in message


def test_a_relative_prefix_is_refused(prefix, tmp_path):
    assert "absolute" in refused(*make(BUILD, "install", "PREFIX=here", f"DESTDIR={tmp_path}/"))
    assert list(tmp_path.iterdir()) == []
