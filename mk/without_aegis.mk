# SPDX-License-Identifier: BSD-3-Clause
#
# mlsctl as MLS_AEGIS=no builds it, for the test that it refuses a volume that uses AEGIS.

WITHOUT_AEGIS := $(call out,$(FLAVOUR))/test/without_aegis

$(WITHOUT_AEGIS)/aegis.o: lib/crypto/aegis.c $(call objects,$(FLAVOUR),lib/crypto/aegis.c)
	$(call announce,CC)
	$(Q)$(CC) $(ENGINE_CPPFLAGS) -DMLS_WITHOUT_AEGIS $(MLS_CFLAGS) $(WERROR) -c -o $@ $<

# That object comes first, so the linker has no use for the one in the archive.
$(WITHOUT_AEGIS)/mlsctl: private ENGINE_LIBS := $(filter-out $(AEGIS_LIBS),$(ENGINE_LIBS)) \
	$(CTL_LIBS) $(DEVICE_LIBS)
$(WITHOUT_AEGIS)/mlsctl: $(WITHOUT_AEGIS)/aegis.o $(call objects,$(FLAVOUR),$(CTL_SRCS)) \
		$(call engine,$(FLAVOUR))
	$(call link,$(FLAVOUR))

integration: $(WITHOUT_AEGIS)/mlsctl
