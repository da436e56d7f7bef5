# SPDX-License-Identifier: BSD-3-Clause
"""Puts the faults in mutants/ into the engine, one at a time. mk/sim.mk drives this.

mutate.py list
mutate.py apply NAME             prints the changed source file
mutate.py judge NAME MUTANT SIM  runs the changed simulator, and the sound one as a control
"""

import importlib
import pkgutil
import re
import signal
import subprocess
import sys
from pathlib import Path

import mutants

ENGINE = Path(__file__).resolve().parents[2] / "lib"
SEEDS = 8


MUTANTS = {
    name: mutant
    for module in pkgutil.iter_modules(mutants.__path__)
    for name, mutant in importlib.import_module(f"mutants.{module.name}").MUTANTS.items()
}


def mutate(mutant):
    tokens = re.findall(r"\w+|\S", mutant.old)
    old = re.compile(r"\s*".join(map(re.escape, tokens)))
    definition = re.compile(rf"^{mutant.function}\(.*?^}}", re.M | re.S)
    for path in sorted(ENGINE.rglob("*.c")):
        source = path.read_text()
        body = definition.search(source)
        found = body and old.search(source, *body.span())
        if found:
            return f'#line 1 "{path}"\n{source[: found.start()]}{mutant.new}{source[found.end() :]}'
    sys.exit(f'mutate.py: no function {mutant.function} has "{mutant.old}"; update the list')


def simulate(program, *arguments):
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def judge(name, changed, sound):
    scenario = MUTANTS[name].scenario
    run = simulate(changed, "--seeds", str(SEEDS), "--sample", "4", scenario)
    if run.returncode == 0:
        sys.exit(f"{name} SURVIVED {SEEDS} seeds of {scenario}")
    replay = re.search(r"^Replay: \S+ (.*)", run.stderr, re.M)
    if run.returncode != -signal.SIGABRT or not replay:
        sys.exit(f"{name} ended with {run.returncode}, not with a failed check:\n{run.stderr}")
    control = simulate(sound, *replay[1].split())
    if control.returncode != 0:
        sys.exit(f"{name} proves nothing, since the sound engine fails too:\n{control.stderr}")
    reason = run.stderr.splitlines()[0].removeprefix("FAILED: ")
    print(f"  CAUGHT {name} by {scenario}: {reason[:100]}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["list"]:
            print(*MUTANTS)
        case ["apply", name] if name in MUTANTS:
            print(mutate(MUTANTS[name]))
        case ["judge", name, changed, sound] if name in MUTANTS:
            judge(name, changed, sound)
        case _:
            sys.exit(__doc__)
