# SPDX-License-Identifier: BSD-3-Clause

PREFIX ?= /usr/local

.PHONY: install deb test-install test-release

# What packaging/install needs to know, in its environment.
install: export PREFIX := $(PREFIX)
install: export DESTDIR := $(DESTDIR)
INSTALL_FACTS := FROM=$(BUILD) VERSION=$(VERSION) SONAME=$(SONAME) ISAL_CRYPTO=$(ISAL_CRYPTO) \
	BUNDLED_SPDK=$(if $(SPDK_BUNDLED),$(SPDK_ROOT)) BUNDLED_BLAKE3=$(BLAKE3_ROOT) \
	BUNDLED_AEGIS=$(AEGIS_ROOT) SYSTEM_LIBS='$(if $(AEGIS_ROOT),,$(AEGIS_LIBS) )$(SYSTEM_LIBS)'
INSTALLED_SPDK := $(if $(SPDK_BUNDLED),$$root/lib/bdev_mls/spdk,$(SPDK_ROOT))

## install: install under PREFIX (/usr/local), honouring DESTDIR
install: $(call products,release)
	$(Q)$(call run_settings,$(INSTALLED_SPDK)) | $(INSTALL_FACTS) packaging/install

## deb: build a Debian package in the build folder
deb: $(call products,release)
	$(if $(SPDK_BUNDLED),,$(error the package carries its own SPDK: build it with SPDK_DIR empty))
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/bdev-mls
	$(Q)packaging/deb $(BUILD)/deb $(VERSION) $(BUILD)

## test-install: test the set-up, the installation and SPDK_DIR; ARGS go to pytest
SERIAL_TEST_TARGETS += test-install
test-install: $(call products,release) | packages-test
	MLS_RELEASE_BUILD=$(BUILD) $(PYTHON) -m pytest test/install $(ARGS)

## test-release: test-compat; the package, and a fresh clone, in clean Debian roots (needs root or sudo)
test-release: deb test-compat | packages-release
	test/install/release $(BUILD)/bdev-mls_$(VERSION)_amd64.deb $(ARGS)
