/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/image.h"

#include <stdlib.h>
#include <string.h>

#include "support/fail.h"

#define SHIFT 5u
#define FANOUT (1u << SHIFT)

/* Starts as a page does, so one function counts the references to both. */
struct node {
	uint64_t refs;
	void *children[FANOUT];
};

static uint64_t
span(unsigned height)
{
	return UINT64_C(1) << (height * SHIFT);
}

static void *
share(void *tree)
{
	if (tree != NULL) {
		++*(uint64_t *)tree;
	}
	return tree;
}

static void
release(void *tree, unsigned height)
{
	if (tree == NULL || --*(uint64_t *)tree > 0) {
		return;
	}
	for (unsigned i = 0; height > 0 && i < FANOUT; i++) {
		release(((struct node *)tree)->children[i], height - 1);
	}
	free(tree);
}

/* Leaves in the slot a node that no other image sees. */
static struct node *
own(void **slot)
{
	struct node *old = *slot, *node;

	if (old != NULL && old->refs == 1) {
		return old;
	}
	node = sim_alloc(sizeof(*node));
	node->refs = 1;
	if (old != NULL) {
		old->refs--;
		for (unsigned i = 0; i < FANOUT; i++) {
			node->children[i] = share(old->children[i]);
		}
	}
	*slot = node;
	return node;
}

struct sim_page *
sim_page_create(const void *bytes)
{
	struct sim_page *page = sim_resize(NULL, sizeof(*page));

	page->refs = 1;
	memcpy(page->bytes, bytes, MLS_BLOCK_SIZE);
	return page;
}

void
sim_page_release(struct sim_page *page)
{
	release(page, 0);
}

struct sim_image
sim_image_clone(const struct sim_image *image)
{
	return (struct sim_image){share(image->root), image->height};
}

void
sim_image_free(struct sim_image *image)
{
	release(image->root, image->height);
	*image = (struct sim_image){0};
}

struct sim_page *
sim_image_get(const struct sim_image *image, uint64_t block)
{
	void *tree = block < span(image->height) ? image->root : NULL;

	for (unsigned height = image->height; height > 0 && tree != NULL; height--) {
		tree = ((struct node *)tree)->children[(block >> (height - 1) * SHIFT) % FANOUT];
	}
	return tree;
}

void
sim_image_set(struct sim_image *image, uint64_t block, struct sim_page *page)
{
	void **slot = &image->root;

	share(page);
	for (; block >= span(image->height); image->height++) {
		void *below = image->root;

		image->root = NULL;
		own(slot)->children[0] = below;
	}
	for (unsigned height = image->height; height > 0; height--) {
		slot = &own(slot)->children[(block >> (height - 1) * SHIFT) % FANOUT];
	}
	release(*slot, 0);
	*slot = page;
}

void
sim_image_read(const struct sim_image *image, uint64_t block, void *bytes)
{
	const struct sim_page *page = sim_image_get(image, block);

	if (page != NULL) {
		memcpy(bytes, page->bytes, MLS_BLOCK_SIZE);
	} else {
		memset(bytes, 0, MLS_BLOCK_SIZE);
	}
}

void
sim_image_write(struct sim_image *image, uint64_t block, const void *bytes)
{
	struct sim_page *page = sim_page_create(bytes);

	sim_image_set(image, block, page);
	sim_page_release(page);
}

/* The tree in `slot` starts at block `first`. */
static void
zero_range(void **slot, unsigned height, uint64_t first, uint64_t start, uint64_t end)
{
	struct node *node;

	if (*slot == NULL || first >= end || first + span(height) <= start) {
		return;
	}
	if (height == 0 || (start <= first && first + span(height) <= end)) {
		release(*slot, height);
		*slot = NULL;
		return;
	}
	node = own(slot);
	for (unsigned i = 0; i < FANOUT; i++) {
		zero_range(&node->children[i], height - 1, first + i * span(height - 1), start,
			   end);
	}
}

void
sim_image_zero(struct sim_image *image, uint64_t block, uint64_t count)
{
	zero_range(&image->root, image->height, 0, block, block + count);
}
