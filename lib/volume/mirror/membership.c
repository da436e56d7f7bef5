/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/membership.h"

/* After so long without a setback, a member starts afresh. */
#define FORGIVEN_NS (7200 * MLS_SECOND)

void
mls_membership_set_back(struct mls_membership *membership, uint64_t now, uint64_t most_ns)
{
	if (now - membership->last_setback_ns > FORGIVEN_NS) {
		membership->setbacks = 0;
	}
	membership->due_ns =
		now + mls_min(MLS_SECOND << mls_min(membership->setbacks++, 16), most_ns);
	membership->last_setback_ns = now;
}

void
mls_members_release(struct mls_member *const *members, unsigned count)
{
	for (unsigned i = 0; i < mls_min(count, MLS_MAX_MEMBERS); i++) {
		if (members[i] && members[i]->released) {
			members[i]->released(members[i]);
		}
	}
}
