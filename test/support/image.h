/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The contents of a disk: a sparse tree of shared, immutable pages, so a copy costs nothing until
 * one side changes. A zeroed structure is an image of zeroes; it has no size of its own.
 */

#ifndef SIM_IMAGE_H
#define SIM_IMAGE_H

#include "mls/types.h"

/* NULL stands for a page of zeroes wherever a page is passed. */
struct sim_page {
	uint64_t refs;
	uint8_t bytes[MLS_BLOCK_SIZE];
};

struct sim_image {
	/* A page at height 0, and a node above that. */
	void *root;
	unsigned height;
};

struct sim_page *sim_page_create(const void *bytes);
void sim_page_release(struct sim_page *page);

struct sim_image sim_image_clone(const struct sim_image *image);
void sim_image_free(struct sim_image *image);

/* The page stays the image's. Two blocks with the same page have the same contents. */
struct sim_page *sim_image_get(const struct sim_image *image, uint64_t block);
/* Takes a reference of its own. */
void sim_image_set(struct sim_image *image, uint64_t block, struct sim_page *page);

void sim_image_read(const struct sim_image *image, uint64_t block, void *bytes);
void sim_image_write(struct sim_image *image, uint64_t block, const void *bytes);
void sim_image_zero(struct sim_image *image, uint64_t block, uint64_t count);

#endif
