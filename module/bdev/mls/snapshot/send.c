/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The writer fills one buffer while a POSIX thread writes out the other. That thread may block for
 * good, so nobody waits for it: once `cancelled` is set it sends no message, and the last of it and
 * the app thread frees the job. The job is a user of the volume's bdev, which keeps the engine
 * open.
 */

#include "snapshot/send.h"

#include "spdk/string.h"

#include "describe.h"
#include "snapshot/output.h"
#include "volume.h"

struct vbdev_mls_send {
	atomic_uint references;
	/* Held to set `cancelled`, to send a message unless it is set, and for `info`. */
	pthread_mutex_t lock;
	atomic_bool cancelled;
	struct mls_stream_info info;
	char *path;

	/* The app thread's. */
	struct vbdev_mls *volume;
	struct spdk_bdev_desc *desc;
	vbdev_mls_send_fn started;
	void *arg;

	/* The writer's. */
	struct spdk_thread *writer;
	const struct mls_send_params *params;
	struct mls_sender *sender;
	struct mls_call call;
	int call_status;
	bool calling;
	bool releasing;

	/* The POSIX thread's. */
	sem_t filled;
	struct mls_stream_buffer buffers[2];
	unsigned filling;
	int status;
	struct mls_error error;
};

static void
put_send(struct vbdev_mls_send *send)
{
	if (atomic_fetch_sub(&send->references, 1) > 1) {
		return;
	}
	pthread_mutex_destroy(&send->lock);
	sem_destroy(&send->filled);
	free(send->buffers[0].data);
	free(send->buffers[1].data);
	free(send->path);
	free(send);
}

static void
answer(struct vbdev_mls_send *send, int status, const struct mls_error *error)
{
	const vbdev_mls_send_fn started = send->started;

	send->started = NULL;
	if (started) {
		started(send->arg, status, error);
	}
}

/* On the app thread. A volume that is closing ends with the descriptor. */
static void
on_released(void *arg)
{
	struct vbdev_mls_send *send = arg;
	struct vbdev_mls_sending *sending = &send->volume->sending;

	sending->info = send->info;
	sending->running = NULL;
	if (sending->code != 0 && !send->started) {
		SPDK_ERRLOG("%s: the stream to %s is not whole: %s\n", send->volume->config.name,
			    send->path, sending->error.message);
	}
	answer(send, sending->code, &sending->error);
	spdk_bdev_close(send->desc);
	put_send(send);
}

/* The next three are on the writer. */

static void
release(void *arg)
{
	struct vbdev_mls_send *send = arg;

	send->releasing = true;
	if (!send->calling) {
		mls_sender_destroy(send->sender);
		spdk_thread_send_msg(spdk_thread_get_app_thread(), on_released, send);
	}
}

static void
on_filled(void *arg, int status)
{
	struct vbdev_mls_send *send = arg;

	pthread_mutex_lock(&send->lock);
	mls_sender_get_info(send->sender, &send->info);
	pthread_mutex_unlock(&send->lock);
	send->calling = false;
	send->call_status = status;
	sem_post(&send->filled);
	if (send->releasing) {
		release(send);
	}
}

static void
fill(void *arg)
{
	struct vbdev_mls_send *send = arg;

	send->calling = true;
	mls_sender_next(send->sender, &send->buffers[send->filling], &send->call);
}

/* On the app thread, once. */
static void
end_send(struct vbdev_mls_send *send, int status, const struct mls_error *error)
{
	struct vbdev_mls_sending *sending = &send->volume->sending;

	pthread_mutex_lock(&send->lock);
	atomic_store(&send->cancelled, true);
	pthread_mutex_unlock(&send->lock);
	sending->status = status == 0		 ? MLS_WORK_CLEAN
			  : status == -ECANCELED ? MLS_WORK_STOPPED
						 : MLS_WORK_FAILED;
	sending->code = status;
	sending->error = *error;
	spdk_thread_send_msg(send->writer, release, send);
}

static void
cancel(struct vbdev_mls_send *send, struct mls_error why)
{
	if (!atomic_load(&send->cancelled)) {
		end_send(send, -ECANCELED, &why);
	}
}

/* These two messages of the POSIX thread's come before any on_released. */

static void
on_opened(void *arg)
{
	struct vbdev_mls_send *send = arg;

	if (!atomic_load(&send->cancelled)) {
		answer(send, 0, NULL);
	}
}

static void
on_written(void *arg)
{
	struct vbdev_mls_send *send = arg;

	if (!atomic_load(&send->cancelled)) {
		end_send(send, send->status, &send->error);
	}
}

/* The next four are on the POSIX thread. */

static int
post(struct vbdev_mls_send *send, struct spdk_thread *thread, spdk_msg_fn fn)
{
	int rc;

	pthread_mutex_lock(&send->lock);
	rc = atomic_load(&send->cancelled) ? -ECANCELED : 0;
	if (rc == 0) {
		spdk_thread_send_msg(thread, fn, send);
	}
	pthread_mutex_unlock(&send->lock);
	return rc;
}

static void
await_buffer(struct vbdev_mls_send *send)
{
	while (sem_wait(&send->filled) != 0) {
	}
}

static int
copy_stream(struct vbdev_mls_send *send, struct vbdev_mls_output *output)
{
	int rc = post(send, send->writer, fill);

	while (rc == 0) {
		const struct mls_stream_buffer *full = &send->buffers[send->filling];

		await_buffer(send);
		if (send->call_status != 0 || full->length == 0) {
			send->error = send->call.error;
			return send->call_status;
		}
		send->filling = !send->filling;
		rc = post(send, send->writer, fill);
		rc = rc != 0 ? rc
			     : vbdev_mls_output_write(output, full->data, full->length,
						      &send->error);
	}
	return rc;
}

static void *
run_send(void *arg)
{
	struct vbdev_mls_send *send = arg;
	struct vbdev_mls_output output = {send->path, .cancelled = &send->cancelled};
	struct spdk_thread *app = spdk_thread_get_app_thread();
	sigset_t signals;
	int rc;

	/* A pipe that breaks must give an error, and not end the process. */
	sigfillset(&signals);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	pthread_setname_np(pthread_self(), "mls_send");
	rc = vbdev_mls_output_open(&output, &send->error);
	rc = rc != 0 ? rc : post(send, app, on_opened);
	rc = rc != 0 ? rc : copy_stream(send, &output);
	send->status = vbdev_mls_output_close(&output, rc, &send->error);
	post(send, app, on_written);
	put_send(send);
	return NULL;
}

static void
start_thread(void *arg)
{
	struct vbdev_mls_send *send = arg;
	pthread_t thread;
	int rc = send->call_status;

	if (atomic_load(&send->cancelled)) {
		return;
	}
	atomic_fetch_add(&send->references, 1);
	if (rc == 0 && (rc = vbdev_mls_spawn_unpinned(&thread, run_send, send)) != 0) {
		mls_error_set(&send->call.error, rc, "cannot start a thread: %s",
			      spdk_strerror(-rc));
	}
	if (rc == 0) {
		pthread_detach(thread);
	} else {
		atomic_fetch_sub(&send->references, 1);
		end_send(send, rc, &send->call.error);
	}
}

/* On the writer. */
static void
create_sender(void *arg)
{
	struct vbdev_mls_send *send = arg;

	send->call_status = mls_sender_create(send->volume->engine, send->params, &send->sender,
					      &send->call.error);
	if (send->call_status == 0) {
		pthread_mutex_lock(&send->lock);
		mls_sender_get_info(send->sender, &send->info);
		pthread_mutex_unlock(&send->lock);
	}
	spdk_thread_send_msg(spdk_thread_get_app_thread(), start_thread, send);
}

static void
on_volume_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *send)
{
	if (type == SPDK_BDEV_EVENT_REMOVE) {
		cancel(send, (struct mls_error){"the volume was closed"});
	}
}

/* NULL if memory is short. */
static struct vbdev_mls_send *
make_send(struct vbdev_mls *volume, const char *path)
{
	struct vbdev_mls_send *send = calloc(1, sizeof(*send));

	if (!send) {
		return NULL;
	}
	atomic_init(&send->references, 1);
	pthread_mutex_init(&send->lock, NULL);
	sem_init(&send->filled, 0, 0);
	send->path = strdup(path);
	send->volume = volume;
	send->writer = volume->writer.worker->thread;
	send->call = (struct mls_call){.done = on_filled, .arg = send};
	send->buffers[0].data = malloc(MLS_STREAM_BUFFER_SIZE);
	send->buffers[1].data = malloc(MLS_STREAM_BUFFER_SIZE);
	if (!send->path || !send->buffers[0].data || !send->buffers[1].data ||
	    spdk_bdev_open_ext(volume->config.name, false, on_volume_event, send, &send->desc) !=
		    0) {
		put_send(send);
		return NULL;
	}
	return send;
}

void
vbdev_mls_send_start(struct vbdev_mls *volume, const struct mls_send_params *params,
		     const char *path, vbdev_mls_send_fn started, void *arg)
{
	struct vbdev_mls_sending *sending = &volume->sending;
	struct vbdev_mls_send *send = sending->running ? NULL : make_send(volume, path);
	struct mls_error error;

	if (!send) {
		started(arg,
			sending->running
				? mls_error_set(&error, -EBUSY,
						"volume '%s' is sending a stream already: wait "
						"for it, or stop it",
						volume->config.name)
				: mls_error_set(&error, -ENOMEM, "no memory for the stream"),
			&error);
		return;
	}
	send->params = params;
	send->started = started;
	send->arg = arg;
	*sending =
		(struct vbdev_mls_sending){send, MLS_WORK_RUNNING, .number = sending->number + 1};
	spdk_thread_send_msg(send->writer, create_sender, send);
}

void
vbdev_mls_send_stop(struct vbdev_mls *volume)
{
	if (volume->sending.running) {
		cancel(volume->sending.running, (struct mls_error){"the send was stopped"});
	}
}

void
vbdev_mls_describe_send(const struct vbdev_mls_sending *sending, struct spdk_json_write_ctx *w)
{
	struct mls_stream_info info = sending->info;
	struct mls_error error = sending->error;

	if (sending->running) {
		pthread_mutex_lock(&sending->running->lock);
		info = sending->running->info;
		pthread_mutex_unlock(&sending->running->lock);
	}
	vbdev_mls_sanitize_utf8(error.message);
	spdk_json_write_named_object_begin(w, "send");
	spdk_json_write_named_uint64(w, "number", sending->number);
	spdk_json_write_named_string(
		w, "state",
		mls_work_status_name(sending->running ? MLS_WORK_RUNNING : sending->status));
	spdk_json_write_named_string(w, "snapshot", info.snapshot);
	spdk_json_write_named_string(w, "receipt", info.receipt);
	spdk_json_write_named_uint64(w, "position_bytes", info.position);
	spdk_json_write_named_uint64(w, "stream_bytes", info.stream_bytes);
	spdk_json_write_named_uint64(w, "data_bytes", info.data_bytes);
	spdk_json_write_named_uint64(w, "unmapped_bytes", info.unmapped_bytes);
	spdk_json_write_named_int32(w, "code", sending->code);
	spdk_json_write_named_string(w, "error", error.message);
	spdk_json_write_object_end(w);
}
