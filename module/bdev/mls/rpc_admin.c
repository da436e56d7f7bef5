/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The methods that act on an open volume: receipts, keys, scrub and growth. Each loads its keys on
 * the app thread, runs on the volume's writer, and replies from the app thread again.
 */

#include <openssl/crypto.h>
#include <openssl/err.h>

#include "spdk/string.h"

#include "mls/slot.h"

#include "describe.h"
#include "keys.h"
#include "rpc.h"

struct job;

struct method {
	struct vbdev_mls_param params[7];
	/* Load the whole keyring, besides the key of a `key_name` parameter. */
	bool needs_keyring;
	/* Run although that key cannot be loaded. */
	bool key_is_optional;
	/* On the writer. Ends, at once or later, with the call's `done`. */
	void (*run)(struct job *job, struct mls_volume *engine);
	/* Optional, on the app thread after a success, in place of the reply `true`. */
	void (*reply)(struct job *job);
};

struct job {
	const struct method *method;
	struct spdk_jsonrpc_request *request;
	struct vbdev_mls *volume;

	/* Parameters. */
	char *name;
	char *key_name;
	char *receipt;
	uint32_t rate_mib;
	uint32_t cipher;
	bool stop;
	bool force;
	uint32_t kind;
	uint32_t passes;
	uint32_t memory_mib;
	char *salt;

	struct vbdev_mls_keys keys;
	struct mls_slot_info slot;
	struct mls_call call;

	/* Results. */
	int status;
	struct mls_info info;
	bool grew;
	char new_receipt[MLS_RECEIPT_SIZE];
	/* The volume's key_name before; afterwards, the keyring's best key that opens a slot. */
	char key_name_before[VBDEV_MLS_NAME_MAX + 1];
	const char *working_key;
};

static void
free_job(struct job *job)
{
	vbdev_mls_keys_free(&job->keys);
	vbdev_mls_params_free(job->method->params, job);
	free(job);
}

static void
reply_true(struct job *job)
{
	spdk_jsonrpc_send_bool_response(job->request, true);
}

static void
finish_job(void *arg)
{
	struct job *job = arg;

	job->grew = job->info.size_bytes > job->volume->info.size_bytes;
	job->volume->info = job->info;
	if (job->status != 0) {
		vbdev_mls_rpc_fail(job->request, job->status, &job->call.error);
	} else if (job->method->reply) {
		job->method->reply(job);
	} else {
		reply_true(job);
	}
	free_job(job);
}

static void
on_call_done(void *arg, int status)
{
	struct job *job = arg;

	job->status = status;
	mls_volume_get_info(job->volume->engine, &job->info);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), finish_job, job);
}

static void
run_job(void *arg)
{
	struct job *job = arg;

	job->call.done = on_call_done;
	job->call.arg = job;
	job->method->run(job, job->volume->engine);
}

static int
find_open_volume(struct job *job)
{
	job->volume = vbdev_mls_find(job->name, &job->call.error);
	if (!job->volume) {
		return -ENODEV;
	}
	if (job->volume->phase != VBDEV_MLS_OPEN) {
		return mls_error_set(&job->call.error, -ENXIO,
				     "volume '%s' is not open: bdev_mls_get_stats gives its state",
				     job->name);
	}
	return 0;
}

/* Sends the job to the writer, or with a status other than 0 fails it. */
static void
dispatch(struct job *job, int status)
{
	if (status != 0) {
		vbdev_mls_rpc_fail(job->request, status, &job->call.error);
		free_job(job);
		return;
	}
	snprintf(job->key_name_before, sizeof(job->key_name_before), "%s",
		 job->volume->config.key_name);
	spdk_thread_send_msg(job->volume->writer.worker->thread, run_job, job);
}

/* The volume may have closed meanwhile, and another may have taken its name. */
static void
on_keys_loaded(void *arg, int status)
{
	struct job *job = arg;
	struct vbdev_mls *volume = job->volume;
	struct mls_error *error = &job->call.error;

	if (status != 0) {
		vbdev_mls_rpc_load_error(status, error);
	} else if (volume->phase != VBDEV_MLS_OPEN) {
		status = mls_error_set(error, -ENXIO, "volume '%s' closed while its keys were read",
				       job->name);
	} else if (!job->method->key_is_optional) {
		status = job->keys.named_status;
		*error = job->keys.named_error;
	}
	dispatch(job, status);
	vbdev_mls_put(volume);
}

static void
start_job(const struct method *method, struct spdk_jsonrpc_request *request,
	  const struct spdk_json_val *json)
{
	struct job *job = calloc(1, sizeof(*job));
	int rc;

	if (!job) {
		spdk_jsonrpc_send_error_response(request, -ENOMEM, "no memory for the call");
		return;
	}
	job->method = method;
	job->request = request;
	if (!vbdev_mls_rpc_decode(request, method->params, json, job)) {
		free_job(job);
		return;
	}
	rc = find_open_volume(job);
	if (rc != 0 || (!job->key_name && !method->needs_keyring)) {
		dispatch(job, rc);
		return;
	}
	job->volume->references++;
	rc = vbdev_mls_keys_load(&job->keys, job->key_name,
				 method->needs_keyring ? &job->volume->info : NULL, on_keys_loaded,
				 job);
	if (rc != 0) {
		on_keys_loaded(job, rc);
	}
}

static void
get_receipt(struct job *job, struct mls_volume *engine)
{
	mls_volume_get_receipt(engine, job->new_receipt);
	on_call_done(job, 0);
}

static void
reply_receipt(struct job *job)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(job->request);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "receipt", job->new_receipt);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(job->request, w);
}

static void
check_receipt(struct job *job, struct mls_volume *engine)
{
	mls_volume_check_receipt(engine, job->receipt, &job->call);
}

static void
add_key(struct job *job, struct mls_volume *engine)
{
	struct mls_slot_info *slot = &job->slot;
	size_t len = 0;

	*slot = (struct mls_slot_info){
		.kind = job->kind, .passes = job->passes, .memory_mib = job->memory_mib};
	if ((job->salt || job->kind == MLS_SLOT_PASSPHRASE) &&
	    (!job->salt ||
	     !OPENSSL_hexstr2buf_ex(slot->salt, MLS_KDF_SALT_SIZE, &len, job->salt, '\0') ||
	     len != MLS_KDF_SALT_SIZE)) {
		ERR_clear_error();
		on_call_done(job,
			     mls_error_set(&job->call.error, -EINVAL, "salt must be %u hex digits",
					   2 * MLS_KDF_SALT_SIZE));
		return;
	}
	mls_volume_add_slot(engine, job->keys.named, slot, &job->call);
}

static void
on_key_removed(void *arg, int status)
{
	struct job *job = arg;

	for (size_t i = 0; status == 0 && i < job->keys.count; i++) {
		const char *name = job->keys.names[i];
		bool better = !job->working_key || strcmp(name, job->key_name_before) == 0;

		if (better && mls_volume_has_key(job->volume->engine, &job->keys.all[i])) {
			job->working_key = name;
		}
	}
	on_call_done(job, status);
}

/* The slot that would go, if that leaves none that a key of the keyring opens; otherwise -1. */
static int
unproven_removal(struct job *job, struct mls_volume *engine)
{
	int removed = job->keys.named ? mls_volume_find_slot(engine, job->keys.named) : -1;
	unsigned used = 0;

	mls_volume_get_info(engine, &job->info);
	for (int i = 0; i < (int)MLS_KEY_SLOTS; i++) {
		used += job->info.slots[i].used;
		if (!job->keys.named && job->info.slots[i].used &&
		    strncmp(job->info.slots[i].name, job->key_name, MLS_KEY_NAME_SIZE - 1) == 0) {
			removed = i;
		}
	}
	for (size_t i = 0; i < job->keys.count; i++) {
		int slot = mls_volume_find_slot(engine, &job->keys.all[i]);

		if (slot >= 0 && slot != removed) {
			return -1;
		}
	}
	return used > 1 ? removed : -1;
}

/*
 * Release 1.0 asks for no proof, and knows only slots of that kind. Its callers must go on working.
 */
static bool
keeps_a_key_slot(const struct job *job, struct mls_volume *engine, int removed)
{
	struct mls_slot_info slots[MLS_KEY_SLOTS];

	mls_volume_get_slots(engine, slots);
	for (int i = 0; i < (int)MLS_KEY_SLOTS; i++) {
		if (i != removed && job->info.slots[i].used && slots[i].kind == MLS_SLOT_KEY) {
			return true;
		}
	}
	return false;
}

/* A key that is lost, or was destroyed on purpose, is removed by its label. */
static void
remove_key(struct job *job, struct mls_volume *engine)
{
	const int unproven = job->force ? -1 : unproven_removal(job, engine);

	if (unproven >= 0 && keeps_a_key_slot(job, engine, unproven)) {
		SPDK_WARNLOG("%s: no key of the keyring opens a slot that stays. Check that you "
			     "have one before you close the volume\n",
			     job->name);
	} else if (unproven >= 0) {
		on_call_done(job,
			     mls_error_set(&job->call.error, -EPERM,
					   "nothing shows that the volume opens without the key "
					   "'%s'; add a key that stays to the keyring. Or give "
					   "force, and risk losing the volume",
					   job->key_name));
		return;
	}
	job->call.done = on_key_removed;
	mls_volume_remove_key(engine, job->keys.named, job->key_name, &job->call);
}

/* With no working key in the keyring, the best guess at a name is a slot's label. */
static const char *
remaining_label(const struct job *job)
{
	const char *label = job->key_name_before;

	for (unsigned i = MLS_KEY_SLOTS; i-- > 0;) {
		if (job->info.slots[i].used) {
			label = job->info.slots[i].name;
			if (strcmp(label, job->key_name_before) == 0) {
				break;
			}
		}
	}
	return label;
}

/* The saved configuration must name a key that still opens the volume. */
static void
reply_after_removal(struct job *job)
{
	struct vbdev_mls_config *config = &job->volume->config;
	char *name = strdup(job->working_key ? job->working_key : remaining_label(job));

	if (name) {
		vbdev_mls_sanitize_utf8(name);
		free(config->key_name);
		config->key_name = name;
	}
	if (!job->working_key) {
		SPDK_WARNLOG("%s: no key in the keyring opens the volume now. Add '%s' before the "
			     "next start\n",
			     config->name, config->key_name);
	}
	reply_true(job);
}

static void
rekey(struct job *job, struct mls_volume *engine)
{
	mls_volume_rekey_to(engine, job->keys.all, job->keys.count, job->rate_mib, job->cipher,
			    &job->call);
}

static void
scrub(struct job *job, struct mls_volume *engine)
{
	if (job->stop) {
		mls_volume_scrub_stop(engine);
	} else {
		mls_volume_scrub_start(engine, job->rate_mib);
	}
	on_call_done(job, 0);
}

static void
defrag(struct job *job, struct mls_volume *engine)
{
	int rc = 0;

	if (job->stop) {
		mls_volume_defrag_stop(engine);
	} else if (mls_volume_defrag_start(engine, job->rate_mib) != 0) {
		rc = mls_error_set(&job->call.error, -EROFS, "the volume is read-only");
	}
	on_call_done(job, rc);
}

static void
accept_loss(struct job *job, struct mls_volume *engine)
{
	mls_volume_accept_loss(engine, &job->call);
}

static void
grow(struct job *job, struct mls_volume *engine)
{
	mls_volume_grow(engine, &job->call);
}

static void
reply_after_growth(struct job *job)
{
	if (!job->grew) {
		SPDK_NOTICELOG("%s: not grown, since base '%s' is no larger. If it should be, "
			       "rescan it first: bdev_aio_rescan, for one\n",
			       job->name, job->volume->config.base_bdev_name);
	}
	/* A volume that began to close meanwhile has no bdev left to resize. */
	if (job->volume->phase == VBDEV_MLS_OPEN) {
		spdk_bdev_notify_blockcnt_change(&job->volume->bdev,
						 job->info.size_bytes / job->info.block_size);
	}
	reply_true(job);
}

static const char *const g_kinds[] = {"key", "passphrase", "recovery", NULL};

/* clang-format off */
#define REQUIRED(field) \
	{VBDEV_MLS_PARAM(struct job, field, TEXT), .max = VBDEV_MLS_NAME_MAX, .required = true}
#define RATE {VBDEV_MLS_PARAM(struct job, rate_mib, NUMBER), .max = UINT32_MAX}
#define CIPHER {VBDEV_MLS_PARAM(struct job, cipher, CHOICE), VBDEV_MLS_CIPHERS}
#define STOP {VBDEV_MLS_PARAM(struct job, stop, FLAG)}

/* Registers bdev_mls_ACTION, which runs the function ACTION. */
#define METHOD(action, ...) \
	static void \
	rpc_##action(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json) \
	{ \
		static const struct method method = {.run = action, __VA_ARGS__}; \
		start_job(&method, request, json); \
	} \
	SPDK_RPC_REGISTER("bdev_mls_" #action, rpc_##action, SPDK_RPC_RUNTIME)

METHOD(get_receipt, .params = {REQUIRED(name)}, .reply = reply_receipt)
METHOD(check_receipt, .params = {REQUIRED(name), REQUIRED(receipt)})
METHOD(add_key, .params = {REQUIRED(name), REQUIRED(key_name),
       {VBDEV_MLS_PARAM(struct job, kind, CHOICE), .choices = g_kinds},
       {VBDEV_MLS_PARAM(struct job, passes, NUMBER), .max = UINT32_MAX},
       {VBDEV_MLS_PARAM(struct job, memory_mib, NUMBER), .max = UINT32_MAX},
       {VBDEV_MLS_PARAM(struct job, salt, TEXT), .max = VBDEV_MLS_NAME_MAX}})
METHOD(remove_key, .params = {REQUIRED(name), REQUIRED(key_name),
       {VBDEV_MLS_PARAM(struct job, force, FLAG)}}, .needs_keyring = true,
       .key_is_optional = true, .reply = reply_after_removal)
METHOD(rekey, .params = {REQUIRED(name), RATE, CIPHER}, .needs_keyring = true)
METHOD(scrub, .params = {REQUIRED(name), RATE, STOP})
METHOD(defrag, .params = {REQUIRED(name), RATE, STOP})
METHOD(accept_loss, .params = {REQUIRED(name)})
METHOD(grow, .params = {REQUIRED(name)}, .reply = reply_after_growth)
/* clang-format on */
