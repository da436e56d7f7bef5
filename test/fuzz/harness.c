/* SPDX-License-Identifier: BSD-3-Clause */

#include "fuzz/harness.h"

#include "crypto/derive.h"

/* A fiber's stack and the large tables stay mappings: they are guarded, or mostly untouched. */
#define LARGEST_ON_HEAP ((size_t)128 * 1024)

struct fuzz_base g_fuzz;
static struct mls_encoder g_sample;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

typeof(mls_aead_seal) __wrap_mls_aead_seal;
typeof(mls_aead_open) __wrap_mls_aead_open;
typeof(mls_derive) __wrap_mls_derive;
typeof(mls_digest) __wrap_mls_digest;
typeof(mls_digest_keyed) __wrap_mls_digest_keyed;
typeof(mls_secret_alloc) __wrap_mls_secret_alloc, __real_mls_secret_alloc;
typeof(mls_secret_alloc) __wrap_mls_secret_alloc_table;
typeof(mls_secret_free) __wrap_mls_secret_free, __real_mls_secret_free;

void
__wrap_mls_aead_seal(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
		     const void *in, size_t len, uint8_t *tag)
{
	memmove(out, in, len);
	memset(tag, 0, MLS_TAG_SIZE);
}

bool
__wrap_mls_aead_open(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
		     const void *in, size_t len, const uint8_t *tag)
{
	memmove(out, in, len);
	return tag[0] == 0;
}

int
__wrap_mls_derive(uint8_t *key, const uint8_t *secret, const uint8_t *uuid, const char *label,
		  const void *context, size_t context_len)
{
	memset(key, 0, MLS_KEY_SIZE);
	return 0;
}

void
__wrap_mls_digest(uint8_t *digest, const void *data, size_t len)
{
	memset(digest, 0, MLS_DIGEST_SIZE);
}

void
__wrap_mls_digest_keyed(uint8_t *digest, const uint8_t *key, const void *data, size_t len)
{
	memset(digest, 0, MLS_DIGEST_SIZE);
}

void *
__wrap_mls_secret_alloc(size_t len)
{
	void *secret;

	if (len > LARGEST_ON_HEAP) {
		return __real_mls_secret_alloc(len);
	}
	return posix_memalign(&secret, MLS_CACHE_LINE, len) == 0 ? memset(secret, 0, len) : NULL;
}

void *
__wrap_mls_secret_alloc_table(size_t len)
{
	return __wrap_mls_secret_alloc(len);
}

void
__wrap_mls_secret_free(void *secret, size_t len)
{
	if (len > LARGEST_ON_HEAP) {
		__real_mls_secret_free(secret, len);
	} else {
		free(secret);
	}
}

char *
fuzz_string(const uint8_t *data, size_t size)
{
	return memcpy(sim_alloc(size + 1), data, size);
}

struct mls_log *
fuzz_add_log(uint32_t bucket, const void *data, size_t size, const void *meta, uint32_t meta_len)
{
	struct mls_appender *appender = mls_appender_create(&g_fuzz.disk, MLS_CAUSE_WAL);
	struct mls_log *log;

	FUZZ_REQUIRE(mls_store_create(&g_fuzz.store, bucket, 1, size, meta_len, &log) == 0);
	memcpy(log->meta, meta, meta_len);
	mls_appender_start(appender, log);
	FUZZ_REQUIRE(mls_append(appender, data, size) == 0 && mls_appender_finish(appender) == 0);
	FUZZ_REQUIRE(mls_store_replace(&g_fuzz.store, NULL, log) == 0);
	mls_appender_destroy(appender);
	mls_log_put(log);
	return log;
}

void
fuzz_copy_log(struct mls_encoder *input, const struct mls_log *log)
{
	struct mls_reader *reader = mls_reader_create(&g_fuzz.disk, NULL, 1);
	uint8_t *bytes = sim_alloc(log->length);

	FUZZ_REQUIRE(mls_read(reader, log, 0, log->length, bytes) == 0);
	mls_encode_bytes(input, bytes, log->length);
	mls_reader_destroy(reader);
	free(bytes);
}

/* With no data, it makes the sample. */
struct call {
	const uint8_t *data;
	size_t size;
	struct sim_waiter waiter;
};

static void
call_target(void *arg)
{
	struct call *call = arg;

	if (call->data) {
		call->waiter.status = fuzz_target.run(call->data, call->size);
	} else {
		fuzz_target.sample(&g_sample);
	}
	call->waiter.done = true;
}

static int
perform(const uint8_t *data, size_t size)
{
	struct call call = {.data = data, .size = size};

	if (!fuzz_target.in_fiber) {
		call_target(&call);
		return call.waiter.status;
	}
	sim_executor_init(&g_fuzz.executor, 1);
	sim_device_init(&g_fuzz.device, &g_fuzz.executor, 4096, NULL);
	g_fuzz.disk =
		(struct mls_disk){.device = &g_fuzz.device.base, .queue = &g_fuzz.device.queue};
	FUZZ_REQUIRE(mls_store_init(&g_fuzz.store, 3, 4) == 0);
	FUZZ_REQUIRE(mls_chunks_add_region(&g_fuzz.store.chunks, 512, 2, 1024) == 0);
	FUZZ_REQUIRE(mls_fiber_spawn(sim_thread_create(&g_fuzz.executor), call_target, &call) == 0);
	sim_wait(&g_fuzz.executor, &call.waiter, "the target");
	mls_store_destroy(&g_fuzz.store);
	sim_device_fini(&g_fuzz.device);
	sim_executor_fini(&g_fuzz.executor);
	return call.waiter.status;
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	perform(NULL, 0);
	FUZZ_REQUIRE(g_sample.len > 0 && perform(g_sample.data, g_sample.len) == 0);
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	perform(data, size);
	return 0;
}

size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	if (seed % 16 == 0 && g_sample.len <= max_size) {
		size = g_sample.len;
		memcpy(data, g_sample.data, size);
	}
	return LLVMFuzzerMutate(data, size, max_size);
}
