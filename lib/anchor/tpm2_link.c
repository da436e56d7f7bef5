/* SPDX-License-Identifier: BSD-3-Clause */

#include "anchor/tpm2_link.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tctildr.h>

#define DEVICE_PREFIX "device:"

bool
mls_tpm_tcti_allowed(const char *tcti)
{
	const char *names[] = {"device", "swtpm", "mssim", "tabrmd", NULL};
	size_t len = strcspn(tcti, ":");

	for (size_t i = 0; names[i]; i++) {
		if (strlen(names[i]) == len && memcmp(tcti, names[i], len) == 0) {
			return true;
		}
	}
	return false;
}

int
mls_tpm_check(struct mls_tpm_link *link, const char *action, TSS2_RC rc)
{
	TSS2_RC layer = rc & TSS2_RC_LAYER_MASK, code = rc & ~TSS2_RC_LAYER_MASK;
	int status = -EIO;

	if (rc == TSS2_RC_SUCCESS) {
		return 0;
	}
	if (layer == TSS2_TPM_RC_LAYER || layer == TSS2_RESMGR_TPM_RC_LAYER) {
		/* A code of format 1 also numbers the handle, session or parameter at fault. */
		switch (code & TPM2_RC_FMT1 ? code & (TPM2_RC_FMT1 | 0x3f) : code) {
		case TPM2_RC_EXCLUSIVE:
		case TPM2_RC_NV_DEFINED:
		case TPM2_RC_NV_RATE:
		case TPM2_RC_OBJECT_MEMORY:
		case TPM2_RC_RETRY:
			status = -EAGAIN;
			break;
		case TPM2_RC_SESSION_MEMORY:
			status = -ENOSPC;
			break;
		case TPM2_RC_BAD_AUTH:
		case TPM2_RC_AUTH_FAIL:
			status = -EACCES;
			break;
		default:
			break;
		}
	}
	return mls_error_set(link->error, status, "cannot %s (%s)", action, Tss2_RC_Decode(rc));
}

int
mls_tpm_connect(struct mls_tpm_link *link, const char *tcti, struct mls_error *error)
{
	struct stat status;
	TSS2_RC rc;

	*link = (struct mls_tpm_link){.session = ESYS_TR_NONE, .error = error};
	/* The library would write its commands into whatever file it is given. */
	if (strncmp(tcti, DEVICE_PREFIX, strlen(DEVICE_PREFIX)) == 0) {
		const char *path = tcti + strlen(DEVICE_PREFIX);

		if (stat(path, &status) != 0 || !S_ISCHR(status.st_mode)) {
			return mls_error_set(error, -EHOSTUNREACH,
					     "%s is no TPM device; set the option tcti", path);
		}
	}
	rc = Tss2_TctiLdr_Initialize(tcti, &link->tcti);
	if (rc == TSS2_RC_SUCCESS) {
		rc = Esys_Initialize(&link->esys, link->tcti, NULL);
	}
	if (rc != TSS2_RC_SUCCESS) {
		return mls_error_set(error, -EHOSTUNREACH, "cannot reach the TPM at %s (%s)", tcti,
				     Tss2_RC_Decode(rc));
	}
	return 0;
}

static void
flush_handle(ESYS_CONTEXT *esys, TPM2_HANDLE handle)
{
	ESYS_TR session;

	if (Esys_TR_FromTPMPublic(esys, handle, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
				  &session) == TSS2_RC_SUCCESS) {
		Esys_FlushContext(esys, session);
	}
}

static void
end_session(struct mls_tpm_link *link)
{
	ESYS_CONTEXT *fresh;

	/* A context that has seen a bad reply takes no more commands. */
	if (link->session != ESYS_TR_NONE &&
	    Esys_FlushContext(link->esys, link->session) == TSS2_ESYS_RC_BAD_SEQUENCE &&
	    Esys_Initialize(&fresh, link->tcti, NULL) == TSS2_RC_SUCCESS) {
		flush_handle(fresh, link->session_handle);
		Esys_Finalize(&fresh);
	}
	link->session = ESYS_TR_NONE;
}

void
mls_tpm_disconnect(struct mls_tpm_link *link)
{
	if (link->esys) {
		end_session(link);
		Esys_Finalize(&link->esys);
	}
	if (link->tcti) {
		Tss2_TctiLdr_Finalize(&link->tcti);
	}
}

/* A key of the null hierarchy needs no authorisation and leaves nothing behind. */
static TSS2_RC
create_salt_key(struct mls_tpm_link *link, ESYS_TR *key)
{
	const TPM2B_SENSITIVE_CREATE sensitive = {0};
	const TPML_PCR_SELECTION pcrs = {0};
	const TPM2B_DATA outside = {0};
	const TPM2B_PUBLIC template = {
		.publicArea = {
			.type = TPM2_ALG_ECC,
			.nameAlg = TPM2_ALG_SHA256,
			.objectAttributes = TPMA_OBJECT_DECRYPT | TPMA_OBJECT_FIXEDTPM |
					    TPMA_OBJECT_FIXEDPARENT | TPMA_OBJECT_NODA |
					    TPMA_OBJECT_SENSITIVEDATAORIGIN |
					    TPMA_OBJECT_USERWITHAUTH,
			.parameters.eccDetail = {.symmetric.algorithm = TPM2_ALG_NULL,
						 .scheme.scheme = TPM2_ALG_NULL,
						 .curveID = TPM2_ECC_NIST_P256,
						 .kdf.scheme = TPM2_ALG_NULL},
		}};

	return Esys_CreatePrimary(link->esys, ESYS_TR_RH_NULL, ESYS_TR_PASSWORD, ESYS_TR_NONE,
				  ESYS_TR_NONE, &sensitive, &template, &outside, &pcrs, key, NULL,
				  NULL, NULL, NULL);
}

int
mls_tpm_start_session(struct mls_tpm_link *link, bool encrypt)
{
	const TPMT_SYM_DEF aes = {TPM2_ALG_AES, .keyBits.aes = 128, .mode.aes = TPM2_ALG_CFB};
	const TPMT_SYM_DEF none = {.algorithm = TPM2_ALG_NULL};
	ESYS_TR key = ESYS_TR_NONE, session = ESYS_TR_NONE;
	TSS2_RC rc;

	end_session(link);
	if (encrypt && (rc = create_salt_key(link, &key)) != TSS2_RC_SUCCESS) {
		return mls_tpm_check(link, "make a key for the session", rc);
	}
	rc = Esys_StartAuthSession(link->esys, key, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
				   ESYS_TR_NONE, NULL, TPM2_SE_HMAC, encrypt ? &aes : &none,
				   TPM2_ALG_SHA256, &session);
	if (encrypt) {
		Esys_FlushContext(link->esys, key);
	}
	if (rc == TSS2_RC_SUCCESS) {
		link->session = session;
		Esys_TR_GetTpmHandle(link->esys, session, &link->session_handle);
		mls_tpm_use_session(link, encrypt ? TPMA_SESSION_DECRYPT : 0);
	}
	return mls_tpm_check(link, "start a session", rc);
}

void
mls_tpm_use_session(struct mls_tpm_link *link, TPMA_SESSION attributes)
{
	Esys_TRSess_SetAttributes(link->esys, link->session,
				  attributes | TPMA_SESSION_CONTINUESESSION, 0xff);
}

void
mls_tpm_reclaim_sessions(struct mls_tpm_link *link)
{
	TPMS_CAPABILITY_DATA *loaded = NULL;

	if (Esys_GetCapability(link->esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
			       TPM2_CAP_HANDLES, TPM2_LOADED_SESSION_FIRST, TPM2_MAX_CAP_HANDLES,
			       NULL, &loaded) != TSS2_RC_SUCCESS) {
		return;
	}
	for (uint32_t i = 0;
	     loaded->capability == TPM2_CAP_HANDLES && i < loaded->data.handles.count; i++) {
		TPM2_HANDLE handle = loaded->data.handles.handle[i];

		if (handle >> TPM2_HR_SHIFT == TPM2_HT_HMAC_SESSION) {
			flush_handle(link->esys, handle);
		}
	}
	Esys_Free(loaded);
}

void
mls_tpm_forget_auth(struct mls_tpm_link *link, ESYS_TR handle)
{
	const TPM2B_AUTH zeroes = {.size = TPM2_SHA256_DIGEST_SIZE};

	if (handle != ESYS_TR_NONE) {
		Esys_TR_SetAuth(link->esys, handle, &zeroes);
	}
}
