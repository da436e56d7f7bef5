/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection to a TPM, with at most one session, for the length of one call of the anchor. */

#ifndef MLS_ANCHOR_TPM2_LINK_H
#define MLS_ANCHOR_TPM2_LINK_H

#include "mls/types.h"

#include <tss2/tss2_esys.h>

struct mls_tpm_link {
	TSS2_TCTI_CONTEXT *tcti;
	ESYS_CONTEXT *esys;
	ESYS_TR session;
	TPM2_HANDLE session_handle;
	/* Where failures are described. */
	struct mls_error *error;
};

/* Whether `tcti` names a transport to a TPM. tpm2-tss has others, which run programs. */
bool mls_tpm_tcti_allowed(const char *tcti);

/* Disconnect afterwards, whatever the result. */
int mls_tpm_connect(struct mls_tpm_link *link, const char *tcti, struct mls_error *error);
void mls_tpm_disconnect(struct mls_tpm_link *link);

/*
 * Turns a response code into 0, or into an errno and a message: -EAGAIN if another user of the TPM
 * got in the way, -ENOSPC if the TPM has no room for a session, -EACCES or -EIO.
 */
int mls_tpm_check(struct mls_tpm_link *link, const char *action, TSS2_RC rc);

/*
 * Replaces the session with a new HMAC session. If `encrypt`, it is salted and hides the first
 * parameter of a command.
 */
int mls_tpm_start_session(struct mls_tpm_link *link, bool encrypt);

/* Sets the session's attributes for the next command. It stays open. */
void mls_tpm_use_session(struct mls_tpm_link *link, TPMA_SESSION attributes);

/* Ends the loaded HMAC sessions: with no resource manager, those of a killed process stay. */
void mls_tpm_reclaim_sessions(struct mls_tpm_link *link);

/* Overwrites the library's copy of a handle's secret. */
void mls_tpm_forget_auth(struct mls_tpm_link *link, ESYS_TR handle);

#endif
