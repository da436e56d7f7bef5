/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * tpm2:INDEX?auth_file=PATH keeps the record in an NV index that only a 32-byte secret opens.
 * Reads and writes go through an HMAC session keyed by that secret, so whoever carries the
 * commands can neither forge nor replay a record.
 *
 * A TPM authenticates no error, so they can make a read say that the index is missing or unwritten.
 * A swap from nothing then fails, by the second rule below. The exception is a missing index that
 * we may define: they can pose as the TPM that is sent the secret. define=false rules that out.
 *
 * A TPM has no compare-and-swap, but two of its rules make one:
 *   - A command with auditExclusive runs only if no other came since its session's last audited
 *     command. So the write fails if anything happened after the read that compared.
 *   - An index's name, which the HMAC covers, changes with its first write. So of two writers that
 *     both found it unwritten, the second is refused.
 */

#include "anchor/backend.h"
#include "anchor/tpm2_link.h"
#include "mls/key.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define DEFAULT_TCTI "device:/dev/tpmrm0"
#define MAX_PAUSE_MS 500u
/* Our sessions last for three commands. Slots that stay full this long are taken as leaked. */
#define RECLAIM_AFTER_MS 1000u

#define NEEDED_ATTRIBUTES (TPMA_NV_AUTHREAD | TPMA_NV_AUTHWRITE | TPMA_NV_NO_DA)
/* These give no other way to write, and do not put off or undo a write. */
#define HARMLESS_ATTRIBUTES                                                                        \
	(TPMA_NV_WRITTEN | TPMA_NV_WRITEALL | TPMA_NV_OWNERREAD | TPMA_NV_PPREAD |                 \
	 TPMA_NV_POLICYREAD | TPMA_NV_PLATFORMCREATE | TPMA_NV_POLICY_DELETE)

struct tpm_anchor {
	struct mls_anchor_backend backend;
	TPM2_HANDLE index;
	const char *tcti, *auth_file, *owner_auth_file;
	bool may_define;
};

/* One call of the anchor. It lives in secret memory. */
struct call {
	const struct tpm_anchor *anchor;
	/* `record` is NULL for a read. */
	const uint8_t *expected, *record;
	uint8_t held[MLS_ANCHOR_RECORD_SIZE];
	struct mls_tpm_link link;
	ESYS_TR index;
	bool written;
	TPM2B_AUTH auth, owner_auth;
	struct mls_key key;
	char text[MLS_KEY_TEXT_MAX + 1];
};

static int
load_auth(struct call *call, struct mls_error *error)
{
	const char *path = call->anchor->auth_file;
	ssize_t len = mls_anchor_load(path, call->text, sizeof(call->text), error);
	int rc = len < 0 ? (int)len : mls_key_parse(&call->key, path, call->text, len, error);

	call->auth.size = MLS_KEY_SIZE;
	memcpy(call->auth.buffer, call->key.bytes, MLS_KEY_SIZE);
	return rc;
}

static int
load_owner_auth(struct call *call)
{
	const char *path = call->anchor->owner_auth_file;
	ssize_t len = 0;

	if (path) {
		len = mls_anchor_load_line(path, call->text, sizeof(call->text), call->link.error);
	}
	if (len < 0) {
		return (int)len;
	}
	if (len > (ssize_t)sizeof(call->owner_auth.buffer)) {
		return mls_error_set(call->link.error, -EINVAL,
				     "the password in %s is longer than %zu bytes", path,
				     sizeof(call->owner_auth.buffer));
	}
	call->owner_auth.size = len;
	memcpy(call->owner_auth.buffer, call->text, len);
	return 0;
}

/* Asks in a way that is no error to the library, which would log one. */
static int
find_index(struct call *call)
{
	TPMS_CAPABILITY_DATA *found = NULL;
	int rc = mls_tpm_check(&call->link, "list the NV indexes",
			       Esys_GetCapability(call->link.esys, ESYS_TR_NONE, ESYS_TR_NONE,
						  ESYS_TR_NONE, TPM2_CAP_HANDLES,
						  call->anchor->index, 1, NULL, &found));

	if (rc == 0 && (found->data.handles.count == 0 ||
			found->data.handles.handle[0] != call->anchor->index)) {
		rc = -ENOENT;
	}
	Esys_Free(found);
	return rc;
}

/*
 * A session authenticates an index's name, which is a digest of its attributes. But the library
 * signs with the name that the TPM's reply gave, and does not compare that with the attributes
 * beside it. Esys_TR_GetName computes the digest.
 */
static bool
name_matches_attributes(struct call *call, const TPM2B_NAME *given)
{
	TPM2B_NAME *computed = NULL;
	bool same = Esys_TR_GetName(call->link.esys, call->index, &computed) == TSS2_RC_SUCCESS &&
		    computed->size == given->size &&
		    memcmp(computed->name, given->name, given->size) == 0;

	Esys_Free(computed);
	return same;
}

static int
open_index(struct call *call)
{
	struct mls_tpm_link *link = &call->link;
	TPM2B_NV_PUBLIC *public = NULL;
	TPM2B_NAME *name = NULL;
	TPMS_NV_PUBLIC nv;
	bool named;
	TSS2_RC rc = Esys_TR_FromTPMPublic(link->esys, call->anchor->index, ESYS_TR_NONE,
					   ESYS_TR_NONE, ESYS_TR_NONE, &call->index);

	if (rc != TSS2_RC_SUCCESS) {
		call->index = ESYS_TR_NONE;
	} else {
		rc = Esys_NV_ReadPublic(link->esys, call->index, ESYS_TR_NONE, ESYS_TR_NONE,
					ESYS_TR_NONE, &public, &name);
	}
	if (rc != TSS2_RC_SUCCESS) {
		return mls_tpm_check(link, "look at the index", rc);
	}
	nv = public->nvPublic;
	named = name_matches_attributes(call, name);
	Esys_Free(public);
	Esys_Free(name);
	if (!named) {
		return mls_error_set(link->error, -EIO,
				     "the index's attributes do not match its name, so the TPM's "
				     "reply was changed on the way");
	}
	if (nv.dataSize != MLS_ANCHOR_RECORD_SIZE ||
	    (nv.attributes & ~HARMLESS_ATTRIBUTES) != NEEDED_ATTRIBUTES) {
		return mls_error_set(link->error, -EBADMSG,
				     "the index has %u bytes and attributes 0x%x, not %u bytes and "
				     "authread|authwrite|no_da; name a free index",
				     nv.dataSize, nv.attributes, MLS_ANCHOR_RECORD_SIZE);
	}
	call->written = nv.attributes & TPMA_NV_WRITTEN;
	return mls_tpm_check(link, "use the secret",
			     Esys_TR_SetAuth(link->esys, call->index, &call->auth));
}

static int
define_index(struct call *call)
{
	struct mls_tpm_link *link = &call->link;
	const TPM2B_NV_PUBLIC public = {.nvPublic = {.nvIndex = call->anchor->index,
						     .nameAlg = TPM2_ALG_SHA256,
						     .attributes = NEEDED_ATTRIBUTES,
						     .dataSize = MLS_ANCHOR_RECORD_SIZE}};
	ESYS_TR index;
	int rc;

	if (!call->anchor->may_define) {
		return mls_error_set(
			link->error, -EPERM,
			"the index is not defined, and define is false; use tpm2_nvdefine");
	}
	if ((rc = load_owner_auth(call)) != 0 || (rc = mls_tpm_start_session(link, true)) != 0) {
		return rc;
	}
	Esys_TR_SetAuth(link->esys, ESYS_TR_RH_OWNER, &call->owner_auth);
	rc = mls_tpm_check(link, "define the index",
			   Esys_NV_DefineSpace(link->esys, ESYS_TR_RH_OWNER, link->session,
					       ESYS_TR_NONE, ESYS_TR_NONE, &call->auth, &public,
					       &index));
	mls_tpm_forget_auth(link, ESYS_TR_RH_OWNER);
	if (rc == -EACCES) {
		mls_error_set(
			link->error, rc,
			"defining the index needs the TPM owner's password in owner_auth_file");
	}
	call->index = rc == 0 ? index : ESYS_TR_NONE;
	return rc;
}

static int
read_index(struct call *call)
{
	struct mls_tpm_link *link = &call->link;
	TPM2B_MAX_NV_BUFFER *data = NULL;
	int rc = mls_tpm_start_session(link, false);

	if (rc != 0) {
		return rc;
	}
	mls_tpm_use_session(link, TPMA_SESSION_AUDIT | TPMA_SESSION_AUDITRESET);
	rc = mls_tpm_check(link, "read the index",
			   Esys_NV_Read(link->esys, call->index, call->index, link->session,
					ESYS_TR_NONE, ESYS_TR_NONE, MLS_ANCHOR_RECORD_SIZE, 0,
					&data));
	if (rc == 0) {
		memcpy(call->held, data->buffer, MLS_ANCHOR_RECORD_SIZE);
	}
	Esys_Free(data);
	return rc;
}

static int
write_index(struct call *call)
{
	struct mls_tpm_link *link = &call->link;
	TPM2B_MAX_NV_BUFFER data = {.size = MLS_ANCHOR_RECORD_SIZE};
	int rc = 0;

	if (call->written) {
		mls_tpm_use_session(link, TPMA_SESSION_AUDIT | TPMA_SESSION_AUDITEXCLUSIVE);
	} else if ((rc = mls_tpm_start_session(link, false)) != 0) {
		return rc;
	}
	memcpy(data.buffer, call->record, MLS_ANCHOR_RECORD_SIZE);
	rc = mls_tpm_check(link, "write the index",
			   Esys_NV_Write(link->esys, call->index, call->index, link->session,
					 ESYS_TR_NONE, ESYS_TR_NONE, &data, 0));
	if (rc == -EACCES && !call->written) {
		/* Either the secret is wrong, or another writer was first. */
		mls_tpm_forget_auth(link, call->index);
		Esys_TR_Close(link->esys, &call->index);
		return open_index(call) == 0 && call->written ? -EAGAIN : rc;
	}
	return rc;
}

static int
attempt(struct call *call)
{
	int rc = find_index(call);

	call->written = false;
	if (rc == 0 && (rc = open_index(call)) == 0) {
		rc = call->written ? read_index(call) : -ENOENT;
	}
	if (call->record) {
		rc = mls_anchor_compare(rc, call->held, call->expected, call->link.error);
		if (rc == 0 && call->index == ESYS_TR_NONE && (rc = define_index(call)) != 0) {
			return rc;
		}
		rc = rc == 0 ? write_index(call) : rc;
	}
	if (rc == -EACCES) {
		mls_error_set(call->link.error, rc, "the TPM refuses the secret in auth_file %s",
			      call->anchor->auth_file);
	}
	return rc;
}

/* Tries until no other user of the TPM is in the way, with random pauses that grow. */
static int
persist(struct call *call, struct mls_error *error)
{
	uint64_t start = mls_anchor_now_ms(), had_room = start, spent;
	uint32_t timeout_ms = call->anchor->backend.timeout_ms;

	for (;;) {
		int rc = mls_tpm_connect(&call->link, call->anchor->tcti, error);
		uint8_t dice = UINT8_MAX;

		call->index = ESYS_TR_NONE;
		rc = rc == 0 ? attempt(call) : rc;
		mls_tpm_forget_auth(&call->link, call->index);
		if (rc != -ENOSPC) {
			had_room = mls_anchor_now_ms();
		} else if (mls_anchor_now_ms() - had_room >=
			   MIN(RECLAIM_AFTER_MS, timeout_ms / 2)) {
			mls_tpm_reclaim_sessions(&call->link);
		}
		mls_tpm_disconnect(&call->link);
		spent = mls_anchor_now_ms() - start;
		if ((rc != -EAGAIN && rc != -ENOSPC) || spent >= timeout_ms) {
			return rc;
		}
		RAND_bytes(&dice, 1);
		usleep(MIN(2 * spent + 1, MAX_PAUSE_MS) * 1000 * dice / UINT8_MAX);
	}
}

static int
run(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *record, uint8_t *held,
    struct mls_error *error)
{
	struct call *call = mls_secret_alloc(sizeof(*call));
	int rc;

	if (!call) {
		return mls_error_set(error, -ENOMEM, "out of memory");
	}
	call->anchor = (struct tpm_anchor *)anchor;
	call->expected = expected;
	call->record = record;
	rc = load_auth(call, error);
	rc = rc == 0 ? persist(call, error) : rc;
	if (rc == 0) {
		/* It may describe an attempt that was repeated. */
		error->message[0] = '\0';
	}
	if (rc == 0 && held) {
		memcpy(held, call->held, MLS_ANCHOR_RECORD_SIZE);
	}
	mls_secret_free(call, sizeof(*call));
	return rc;
}

static int
tpm_read(struct mls_anchor *anchor, uint8_t *record, struct mls_error *error)
{
	return run(anchor, NULL, NULL, record, error);
}

static int
tpm_swap(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *record,
	 struct mls_error *error)
{
	return run(anchor, expected, record, NULL, error);
}

static int
tpm_init(struct mls_anchor_backend *backend, struct mls_error *error)
{
	struct tpm_anchor *tpm = (struct tpm_anchor *)backend;
	const char *define = NULL;
	const struct mls_anchor_option options[] = {{"auth_file", &tpm->auth_file},
						    {"owner_auth_file", &tpm->owner_auth_file},
						    {"define", &define},
						    {"tcti", &tpm->tcti},
						    {NULL, NULL}};
	int rc = mls_anchor_parse(backend, options, error);
	char *end;
	unsigned long index = strtoul(backend->text, &end, 16);

	tpm->may_define = true;
	if (rc != 0 ||
	    (rc = mls_anchor_parse_flag("define", define, &tpm->may_define, error)) != 0) {
		return rc;
	}
	if (!isxdigit((unsigned char)backend->text[0]) || *end ||
	    index >> TPM2_HR_SHIFT != TPM2_HT_NV_INDEX) {
		return mls_error_set(error, -EINVAL,
				     "give an NV index from 0x01000000 to 0x01ffffff, as in "
				     "tpm2:0x01000100?auth_file=PATH");
	}
	if (!tpm->auth_file) {
		return mls_error_set(error, -EINVAL,
				     "auth_file is needed: the path of a secret for the index, as "
				     "`openssl rand -hex 32` makes");
	}
	tpm->index = index;
	tpm->tcti = tpm->tcti ? tpm->tcti : DEFAULT_TCTI;
	if (!mls_tpm_tcti_allowed(tpm->tcti)) {
		return mls_error_set(error, -EINVAL,
				     "tcti must start with device, swtpm, mssim or tabrmd");
	}
	backend->ops = (struct mls_anchor){.read = tpm_read, .swap = tpm_swap};
	return 0;
}

const struct mls_anchor_scheme mls_anchor_tpm2 = {"tpm2:", sizeof(struct tpm_anchor), tpm_init};
