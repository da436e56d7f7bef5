# SPDX-License-Identifier: BSD-3-Clause
"""YCSB's core workloads as lists of operations, the same on every run.

An operation is a verb, a key and an argument. `load`, `insert` and `update` store the argument, and
`modify` reads the record first. `read` ignores it. `scan` reads that many records from the key on.
"""

import base64
import hashlib
import itertools
import random

RECORDS = 10_000
RECORD_BYTES = 1000
ZIPF_EXPONENT = 0.99
LONGEST_SCAN = 100
# Percentages.
MIXES = {
    "A": {"read": 50, "update": 50},
    "B": {"read": 95, "update": 5},
    "F": {"read": 50, "modify": 50},
    "E": {"scan": 95, "insert": 5},
}


def _key(number):
    """Hashed, so that the popular records lie all over the table."""
    return "user" + hashlib.sha256(str(number).encode()).hexdigest()[:16]


def _value(rng):
    return base64.b64encode(rng.randbytes(RECORD_BYTES * 3 // 4)).decode()


def load():
    rng = random.Random("load")
    return [("load", _key(number), _value(rng)) for number in range(RECORDS)]


def mix(name, count):
    rng = random.Random(name)
    verbs = [verb for verb, share in MIXES[name].items() for _ in range(count * share // 100)]
    rng.shuffle(verbs)
    weights = [rank**-ZIPF_EXPONENT for rank in range(1, RECORDS + 1)]
    numbers, fresh = rng.choices(range(RECORDS), weights, k=count), itertools.count(RECORDS)
    operations = []
    for verb, number in zip(verbs, numbers, strict=True):
        key = _key(next(fresh) if verb == "insert" else number)
        argument = rng.randint(1, LONGEST_SCAN) if verb in ("read", "scan") else _value(rng)
        operations.append((verb, key, argument))
    return operations


def as_lines(operations):
    return "".join(f"{verb} {key} {argument}\n" for verb, key, argument in operations)


SCHEMA = "CREATE TABLE usertable (id TEXT PRIMARY KEY, field TEXT);\n"
_READ = "SELECT field FROM usertable WHERE id = '{0}';\n"
_UPDATE = "UPDATE usertable SET field = '{1}' WHERE id = '{0}';\n"
_INSERT = "INSERT INTO usertable VALUES ('{0}', '{1}');\n"
_SQL = {
    "load": _INSERT,
    "insert": _INSERT,
    "read": _READ,
    "update": _UPDATE,
    "modify": _READ + _UPDATE,
    "scan": "SELECT max(field) FROM "
    "(SELECT field FROM usertable WHERE id >= '{0}' ORDER BY id LIMIT {1}) AS found;\n",
}


def as_sql(operations):
    """Each statement is a transaction."""
    return "".join(_SQL[verb].format(key, argument) for verb, key, argument in operations)
