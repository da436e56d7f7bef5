# SPDX-License-Identifier: BSD-3-Clause
"""Real homes for anchors, on loopback: a folder, `swtpm` and `etcd`.

    home = ANCHOR_HOMES["etcd"](lab)    # running when it returns, and ended with the lab
    spec = home.anchor(timeout_ms=500)  # a new, empty anchor each time
    with home.down():                   # unreachable inside, back with its state afterwards
        ...
    with home.frozen():                 # a swap hangs inside
        ...

A server also has `kill` and `start`.
"""

import base64
import contextlib
import fcntl
import http.client
import itertools
import json
import signal
import socket
import ssl
from urllib.parse import quote

from .process import wait_until
from .target import LOOPBACK


def spec(scheme, subject, **options):
    """Writes an anchor's spec. Options that are None are left out."""
    pairs = [f"{k}={quote(str(v), safe='/:,=')}" for k, v in options.items() if v is not None]
    return f"{scheme}:{quote(subject)}?{'&'.join(pairs)}"


def port_pair(lab):
    """Reserves two adjacent ports and returns the lower: swtpm's clients expect that."""
    while True:
        port, holder = lab.port(), socket.socket()
        lab.defer(holder.close)
        with contextlib.suppress(OSError, OverflowError):
            holder.bind((LOOPBACK, port + 1))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            return port


class Folder:
    def __init__(self, lab):
        self.dir = lab.path("anchors")
        self.dir.mkdir()
        self._numbers = itertools.count()

    def anchor(self, timeout_ms=None):
        """A file anchor takes no options."""
        return f"file:{self.dir}/volume{next(self._numbers)}"

    @contextlib.contextmanager
    def down(self):
        away = self.dir.rename(self.dir.with_suffix(".away"))
        try:
            yield
        finally:
            away.rename(self.dir)

    @contextlib.contextmanager
    def frozen(self):
        """Inside, a swap of any anchor that has had one before waits for its lock."""
        with contextlib.ExitStack() as stack:
            for path in self.dir.glob("*.lock"):
                fcntl.flock(stack.enter_context(open(path)), fcntl.LOCK_EX)
            yield


class Server:
    """Subclasses set `lab` and `command`, and say in `ready` whether the server answers."""

    def launch(self):
        self.process = self.lab.start(self.command)

    def await_ready(self):
        def answers():
            if not self.process.running:
                raise RuntimeError(f"{self.command[0]} ended:\n{self.process.log[-4000:]}")
            with contextlib.suppress(OSError, http.client.HTTPException):
                return self.ready()

        wait_until(answers, self.command[0])

    def start(self):
        self.launch()
        self.await_ready()

    def kill(self):
        self.process.kill()

    @contextlib.contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """Inside, the server takes connections and answers nothing."""
        self.process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.signal(signal.SIGCONT)


class Swtpm(Server):
    def __init__(self, lab):
        self.lab, self.port, self.auth_file = lab, port_pair(lab), lab.key()
        self.tcti = f"swtpm:host={LOOPBACK},port={self.port}"
        self._indexes = itertools.count(0x01000100)
        state = lab.path("tpm")
        state.mkdir()
        self.command = [
            *("swtpm", "socket", "--tpm2", "--tpmstate", f"dir={state}"),
            *("--server", f"type=tcp,bindaddr={LOOPBACK},port={self.port}"),
            *("--ctrl", f"type=tcp,bindaddr={LOOPBACK},port={self.port + 1}"),
            *("--flags", "not-need-init,startup-clear"),
        ]
        self.start()

    def ready(self):
        for port in (self.port, self.port + 1):
            socket.create_connection((LOOPBACK, port)).close()
        return True

    def index(self):
        """Returns an NV index that is not in use."""
        return f"{next(self._indexes):#010x}"

    def anchor(self, index=None, **options):
        options = {"auth_file": self.auth_file, "tcti": self.tcti, **options}
        return spec("tpm2", index or self.index(), **options)

    def tool(self, name, *args):
        """Runs one of tpm2-tools, such as "nvdefine", on this TPM."""
        return self.lab.run([f"tpm2_{name}", "--tcti", self.tcti, *args])


class Authority:
    """A certificate authority. `issue` returns a certificate and a key for the loopback address."""

    def __init__(self, lab):
        self.lab = lab
        self.cert, self._key = self._make("/O=authority")

    def _make(self, subject, *flags):
        cert, key = self.lab.path("cert.pem"), self.lab.path("key.pem")
        self.lab.run(
            [
                *("openssl", "req", "-x509", "-newkey", "ec", "-noenc", "-days", "2"),
                *("-pkeyopt", "ec_paramgen_curve:P-256", "-subj", subject),
                *("-out", cert, "-keyout", key, *flags),
            ]
        )
        return cert, key

    def issue(self, address=LOOPBACK):
        # With users enabled, etcd's gateway refuses a client whose certificate has a common name.
        return self._make(
            "/O=member",
            *("-CA", self.cert, "-CAkey", self._key),
            *("-addext", f"subjectAltName=IP:{address}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", "extendedKeyUsage=serverAuth,clientAuth"),
        )


class EtcdMember(Server):
    def __init__(self, cluster, name, peers):
        self.lab, self.cluster, self.port = cluster.lab, cluster, cluster.lab.port()
        self.url = f"{'https' if cluster.tls else 'http'}://{LOOPBACK}:{self.port}"
        self.command = [
            *("etcd", "--name", name, "--data-dir", self.lab.path("etcd"), "--logger", "zap"),
            *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
            *("--listen-peer-urls", peers[name], "--initial-advertise-peer-urls", peers[name]),
            *("--initial-cluster", ",".join(f"{n}={url}" for n, url in peers.items())),
            *("--heartbeat-interval", "50", "--election-timeout", "500"),
            *cluster.flags,
        ]
        if cluster.tls:
            cert, key = cluster.authority.issue()
            self.command += ["--cert-file", cert, "--key-file", key, "--client-cert-auth"]
            self.command += ["--trusted-ca-file", cluster.authority.cert]

    def call(self, method, **request):
        """Posts to the JSON gateway. Values of type bytes are sent in base64."""
        if self.cluster.tls:
            context = ssl.create_default_context(cafile=self.cluster.authority.cert)
            context.load_cert_chain(*self.cluster.client)
            link = http.client.HTTPSConnection(LOOPBACK, self.port, timeout=5, context=context)
        else:
            link = http.client.HTTPConnection(LOOPBACK, self.port, timeout=5)
        with contextlib.closing(link):
            body = json.dumps(request, default=lambda raw: base64.b64encode(raw).decode())
            link.request("POST", f"/v3/{method}", body)
            reply = link.getresponse()
            if reply.status != 200:
                raise http.client.HTTPException(reply.read().decode())
            return json.load(reply)

    def ready(self):
        return self.call("maintenance/status").get("leader")

    @property
    def leads(self):
        status = self.call("maintenance/status")
        return status.get("leader") == status["header"]["member_id"]


class Etcd:
    """A cluster that, with `tls`, demands a client certificate."""

    def __init__(self, lab, members=1, tls=True, flags=()):
        self.lab, self.tls, self.flags = lab, tls, flags
        self._numbers = itertools.count()
        if tls:
            self.authority = Authority(lab)
            self.client = self.authority.issue()
        peers = {f"member{i}": f"http://{LOOPBACK}:{lab.port()}" for i in range(members)}
        self.members = [EtcdMember(self, name, peers) for name in peers]
        self.start()

    def start(self):
        for member in self.members:
            member.launch()
        for member in self.members:
            member.await_ready()

    def kill(self):
        for member in self.members:
            member.kill()

    down = Server.down

    @contextlib.contextmanager
    def frozen(self):
        with contextlib.ExitStack() as stack:
            for member in self.members:
                stack.enter_context(member.frozen())
            yield

    def anchor(self, key=None, **options):
        given = {"endpoints": ",".join(member.url for member in self.members)}
        if self.tls:
            cert, private = self.client
            given |= {"ca_file": self.authority.cert, "cert_file": cert, "key_file": private}
        else:
            given["allow_http"] = "true"
        return spec("etcd", key or f"/mls/volume{next(self._numbers)}", **given | options)


ANCHOR_HOMES = {"file": Folder, "tpm2": Swtpm, "etcd": Etcd}
