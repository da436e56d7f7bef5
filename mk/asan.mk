# SPDX-License-Identifier: BSD-3-Clause
#
# The module's fault tests run under ASan, whichever flavour the other integration tests use.

export MLS_ASAN_BUILD := $(abspath $(call out,asan))

integration: $(call products,asan)

# A preloaded libasan starts at the first malloc. If that is inside newlocale, as in the constructor
# of libcurl's p11-kit, it breaks glibc's locale lock and the program hangs at exit. This empty
# library starts it before every other constructor.
ASAN_STARTER := $(call out,asan)/lib/libmls_asan_first.so

$(ASAN_STARTER): mk/asan.mk
	$(call announce,LINK)
	$(Q)$(CC) -fsanitize=address -shared -fPIC -Wl,-z,initfirst,-soname,$(@F) -o $@ -x c /dev/null

$(call out,asan)/lib/libspdk_bdev_mls.so: $(ASAN_STARTER)
$(call out,asan)/lib/libspdk_bdev_mls.so: private MODULE_LDFLAGS += \
	-Wl,--push-state,--no-as-needed $(ASAN_STARTER) -Wl,--pop-state
