# SPDX-License-Identifier: BSD-3-Clause
"""The key slots of a header."""

import contextlib
import struct
import unicodedata

from argon2.low_level import Type, hash_secret_raw
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .basics import derive, require, unseal

KEY, PASSPHRASE, RECOVERY = range(3)


class Passphrase(str):
    """Stands where the path of a key file does."""


class Slot:
    def __init__(self, uuid, body, kind):
        self._uuid, self._salt, self._sealed = uuid, body[:32], body[32:80]
        self.used = any(self._salt)
        self.kind, self._passes, self._memory_mib, self._kdf_salt = struct.unpack("<BBH16s", kind)
        require(self.kind in (KEY, PASSPHRASE, RECOVERY), f"a slot of kind {self.kind}")
        if self.kind == PASSPHRASE:
            require(8 <= self._memory_mib <= 4096 and 1 <= self._passes <= 64, "bad costs")
            require(self._memory_mib * self._passes <= 16384, "costs that are too high together")
        else:
            require(not any(kind[1:]), "costs or a salt in a slot that has no passphrase")
        self.name = body[80 : 144 if self.kind == KEY else 112].partition(b"\0")[0].decode()
        self._masked = body[112:]

    def user_key(self, passphrase):
        text = unicodedata.normalize("NFC", passphrase).encode()
        costs = self._passes, self._memory_mib * 1024, 1
        return hash_secret_raw(text, self._kdf_salt, *costs, 32, Type.ID, 0x13)

    def public_key(self, volume_key):
        mask = derive(self._uuid, volume_key, "slot mask", self._salt)
        return bytes(a ^ b for a, b in zip(self._masked, mask, strict=True))

    def _unseal(self, secret):
        return unseal(derive(self._uuid, secret, "slot", self._salt), self._sealed)

    def open(self, key):
        """Returns the volume key, or None."""
        if isinstance(key, Passphrase):
            return self.open(self.user_key(key)) if self.kind == PASSPHRASE else None
        if self.kind == KEY:
            return self._unseal(key)
        private = X25519PrivateKey.from_private_bytes(derive(self._uuid, key, "slot pair"))
        public = private.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
        with contextlib.suppress(ValueError):
            shared = private.exchange(X25519PublicKey.from_public_bytes(self._salt))
            volume_key = self._unseal(derive(self._uuid, shared, "slot agreement", public))
            require(not volume_key or self.public_key(volume_key) == public, "a wrong public key")
            return volume_key
        return None
