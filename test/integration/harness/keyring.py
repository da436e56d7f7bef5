# SPDX-License-Identifier: BSD-3-Clause
"""The kernel's keyring."""

import ctypes
import os


def join_private_keyring():
    """Gives this thread, and what it starts from now on, an empty session keyring."""
    keyutils = ctypes.CDLL("libkeyutils.so.1", use_errno=True)
    if keyutils.keyctl_join_session_keyring(None) < 0:
        raise OSError(f"no session keyring: {os.strerror(ctypes.get_errno())}")
