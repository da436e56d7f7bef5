# SPDX-License-Identifier: BSD-3-Clause
"""The example program, built against the public headers and the shared library alone."""

import subprocess

from harness import BUILD, REPO, contains
from harness.offline import report


def test_the_notebook_keeps_a_note(lab):
    program, image, key = lab.path("notebook"), lab.image(64), lab.key()
    library = BUILD / "lib"
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{REPO}/include", "-fsanitize=address,undefined"]
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lmls"]
    lab.run(["cc", *flags, REPO / "examples/notebook.c", *linking, "-o", program])

    def notebook(*note, key=key):
        command = [program, image, *note]
        return subprocess.run(command, input=key.read_text(), capture_output=True, text=True)

    assert notebook("meet at noon").returncode == 0
    assert notebook().stdout == "meet at noon\n" and not contains(image, b"noon")
    refused = notebook(key=lab.key())
    assert refused.returncode == 1 and "key" in refused.stderr
    assert report("check", "--key-file", key, image)["sound"]
