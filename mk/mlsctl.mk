# SPDX-License-Identifier: BSD-3-Clause

# Of all that links the engine, only mlsctl handles UUIDs, passphrases and the kernel's keyring.
CTL_LIBS := -luuid -lsodium -lunistring -lkeyutils
$(foreach name,$(FLAVOURS),$(call out,$(name))/bin/mlsctl): private ENGINE_LIBS += $(CTL_LIBS)
