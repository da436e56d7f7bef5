/* SPDX-License-Identifier: BSD-3-Clause */

#include "header.h"

#include <unistd.h>

void
headers_read(struct ctl *ctl, struct header *copies)
{
	headers_read_fd(mls_file_fd(ctl->file), copies);
}

void
headers_read_fd(int fd, struct header *copies)
{
	static const uint64_t places[HEADER_COPIES] = {MLS_HEADER_A_BLOCK, MLS_HEADER_B_BLOCK,
						       MLS_HEADER_SPARE_BLOCK};

	for (int i = 0; i < HEADER_COPIES; i++) {
		struct header *copy = &copies[i];

		*copy = (struct header){.offset = mls_bytes(places[i])};
		if (pread(fd, copy->block, MLS_BLOCK_SIZE, (off_t)copy->offset) < 0) {
			copy->status = mls_error_set(&copy->error, -EIO,
						     "cannot read the header: %s", strerror(errno));
		} else {
			copy->status = mls_header_inspect(copy->block, &copy->info, &copy->error);
			mls_header_inspect_slots(copy->block, copy->slots, NULL);
		}
	}
}

bool
headers_present(const struct header *copies)
{
	return copies[0].status != -ENODATA || copies[1].status != -ENODATA ||
	       copies[HEADER_SPARE].status != -ENODATA;
}

int
headers_newest(struct ctl *ctl, const struct header *copies, const struct mls_info **info)
{
	const struct header *best = copies;

	if (!headers_present(copies)) {
		return mls_error_set(&ctl->error, -ENODATA,
				     "%s holds no volume; \"mlsctl format\" makes one",
				     ctl->options.image);
	}
	for (const struct header *copy = copies + 1; copy < copies + HEADER_COPIES; copy++) {
		if (best->status == -ENODATA ||
		    (copy->status == 0 &&
		     (best->status != 0 || copy->info.generation > best->info.generation))) {
			best = copy;
		}
	}
	*info = &best->info;
	if (best->status != 0) {
		mls_error_set(&ctl->error, 0, "%s: %s", ctl->options.image, best->error.message);
	}
	return best->status;
}
