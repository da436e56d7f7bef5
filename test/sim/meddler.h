/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A base that changes its I/O buffers at every moment at which a sound engine cannot tell. A buffer
 * holds noise, except during mls_aead_open and mls_copy_exposed, which must be the first look after
 * a read or else be opened next. What is stored in it is taken away at once, and kept for the
 * write. In some calls to the cipher this goes on between any two instructions.
 *
 * So a sound engine notices nothing at all, and one that reads back, reads twice or reads directly
 * gets noise. A nonce that is taken from a buffer is zero, and so comes twice.
 */

#ifndef SIM_MEDDLER_H
#define SIM_MEDDLER_H

#include "crypto/aead.h"
#include "support/device.h"

/* The device must have no buffer yet. Any number of devices may be meddled with. */
void meddler_attach(struct sim_device *device);

/* Calls to the cipher so far in which buffers were changed between instructions. */
uint64_t meddler_watched_calls(void);

/* For the wrappers of the cipher, around the real call. They ignore other devices' buffers. */
void meddler_before_cipher(const struct mls_aead_binding *binding, const void *plain,
			   const void *sealed, size_t len, bool sealing);
void meddler_after_cipher(void);

#endif
