# SPDX-License-Identifier: BSD-3-Clause
#
# Ceph as a base. Nothing here is part of `all` or `test`.

.PHONY: rbd test-ceph bench-ceph

## rbd: build SPDK's bdev_rbd, as a library to preload into mls_tgt
rbd: all
	$(if $(SPDK_BUNDLED),,$(error configure the SPDK in SPDK_DIR --with-rbd instead))
	$(Q)library=$$(scripts/deps/rbd) && install -m 644 $$library $(MLS_BUILD)/lib

## test-ceph: test volumes on a Ceph cluster that is started here; ARGS go to pytest
test-ceph: rbd | packages-test packages-ceph
	$(PYTHON) -m pytest test/ceph $(ARGS)

## bench-ceph: measure small writes on such a cluster, against bdev_crypto
bench-ceph: rbd | packages-ceph
	PYTHONPATH=test/integration:test/bench $(PYTHON) test/ceph/small_writes.py
