/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Serves NBD's transmission phase on one end of a socket pair, whose other end the kernel has.
 * SPDK's own NBD target knows no FUA, and allocates memory for each request.
 */

#include "export.h"

#include <linux/nbd.h>

#include "spdk/log.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#define COMMAND_MASK 0xffffu
#define COMMAND_WRITE_ZEROES 6u
/* The kernel's limit. It sends no more than SERVE_MAX_IO unless somebody raises max_sectors_kb. */
#define LARGEST_IO (32u << 20)

/* Goes with the request of the same index. */
struct slot {
	struct nbd_reply reply;
	/* The request's own buffer, while it has the large one. */
	void *own_data;
	STAILQ_ENTRY(slot) link;
};

static struct {
	int socket;
	struct spdk_interrupt *interrupt;
	uint32_t events;
	struct slot slots[SERVE_DEPTH];
	STAILQ_HEAD(, slot) free, ended;
	/* Untouched, so not resident, until a request needs it. NULL while one has it. */
	void *large_buffer;

	/* The request being received, the bytes of it so far, and its slot once it has one. */
	struct nbd_request header;
	size_t received;
	struct slot *incoming;
	bool waits_for_slot;
	/* The bytes sent of the first reply in `ended`. */
	size_t sent;
} g_nbd;

static struct export_request *
request_of(const struct slot *slot)
{
	return &g_export_requests[slot - g_nbd.slots];
}

static void
give_up(const char *cause)
{
	SPDK_ERRLOG("the link to the NBD driver is broken: %s\n", cause);
	export_end(EXIT_FAILURE);
}

/* Takes the result of a read or a write. Returns whether any bytes moved. */
static bool
moved(ssize_t count)
{
	if (count == 0 || (count < 0 && (errno == EPIPE || errno == ECONNRESET))) {
		export_end(EXIT_SUCCESS);
	} else if (count < 0 && errno != EAGAIN && errno != EINTR) {
		give_up(strerror(errno));
	}
	return count > 0;
}

static void
release(struct slot *slot)
{
	if (slot->own_data) {
		g_nbd.large_buffer = request_of(slot)->data;
		request_of(slot)->data = slot->own_data;
		slot->own_data = NULL;
	}
	STAILQ_INSERT_HEAD(&g_nbd.free, slot, link);
}

/* Returns whether to go on. */
static bool
send_step(void)
{
	struct slot *slot = STAILQ_FIRST(&g_nbd.ended);
	struct export_request *request = request_of(slot);
	size_t length = request->type == MLS_IO_READ && !slot->reply.error ? request->length : 0;
	size_t of_reply = spdk_min(g_nbd.sent, sizeof(slot->reply));
	size_t of_data = g_nbd.sent - of_reply;
	struct iovec rest[] = {
		{(uint8_t *)&slot->reply + of_reply, sizeof(slot->reply) - of_reply},
		{(uint8_t *)request->data + of_data, length - of_data},
	};
	ssize_t count = writev(g_nbd.socket, rest, SPDK_COUNTOF(rest));

	if (!moved(count)) {
		return false;
	}
	g_nbd.sent += (size_t)count;
	if (g_nbd.sent == sizeof(slot->reply) + length) {
		g_nbd.sent = 0;
		STAILQ_REMOVE_HEAD(&g_nbd.ended, link);
		release(slot);
	}
	return true;
}

static void
watch_socket(void)
{
	uint32_t events = (g_nbd.waits_for_slot ? 0 : SPDK_INTERRUPT_EVENT_IN) |
			  (STAILQ_EMPTY(&g_nbd.ended) ? 0 : SPDK_INTERRUPT_EVENT_OUT);

	if (g_nbd.interrupt && events != g_nbd.events) {
		g_nbd.events = events;
		spdk_interrupt_set_event_types(g_nbd.interrupt, events);
	}
}

/* The reply goes out in the reactor's next round, with all others that are ready by then. */
static void
answer(struct export_request *request, int status)
{
	struct slot *slot = &g_nbd.slots[request - g_export_requests];

	slot->reply.error = htobe32((uint32_t)-status);
	STAILQ_INSERT_TAIL(&g_nbd.ended, slot, link);
	watch_socket();
}

/* Returns the type of a request that may go ahead, or -1 after ending the export. */
static int
check_header(void)
{
	const char *fault = "an unknown command";

	switch (be32toh(g_nbd.header.magic) == NBD_REQUEST_MAGIC
			? be32toh(g_nbd.header.type) & COMMAND_MASK
			: COMMAND_MASK) {
	case NBD_CMD_READ:
	case NBD_CMD_WRITE:
		if (be32toh(g_nbd.header.len) <= LARGEST_IO) {
			return be32toh(g_nbd.header.type) & COMMAND_MASK ? MLS_IO_WRITE
									 : MLS_IO_READ;
		}
		fault = "a request of over 32 MiB";
		break;
	case NBD_CMD_FLUSH:
		return MLS_IO_FLUSH;
	case NBD_CMD_TRIM:
	case COMMAND_WRITE_ZEROES:
		return MLS_IO_UNMAP;
	case NBD_CMD_DISC:
		export_end(EXIT_SUCCESS);
		return -1;
	default:
		break;
	}
	give_up(fault);
	return -1;
}

/* Gives the header that has arrived a slot, if it can. */
static bool
take_slot(void)
{
	struct slot *slot = STAILQ_FIRST(&g_nbd.free);
	uint32_t length = be32toh(g_nbd.header.len);
	int type = check_header();
	bool large = (type == MLS_IO_READ || type == MLS_IO_WRITE) && length > SERVE_MAX_IO;
	struct export_request *request;

	g_nbd.waits_for_slot = !slot || (large && !g_nbd.large_buffer);
	if (type < 0 || g_nbd.waits_for_slot) {
		return false;
	}
	STAILQ_REMOVE_HEAD(&g_nbd.free, link);
	request = request_of(slot);
	request->type = (enum mls_io_type)type;
	request->fua = (be32toh(g_nbd.header.type) & NBD_CMD_FLAG_FUA) != 0;
	request->offset = be64toh(g_nbd.header.from);
	request->length = length;
	if (large) {
		slot->own_data = request->data;
		request->data = g_nbd.large_buffer;
		g_nbd.large_buffer = NULL;
	}
	slot->reply.magic = htobe32(NBD_REPLY_MAGIC);
	memcpy(slot->reply.handle, g_nbd.header.handle, sizeof(slot->reply.handle));
	g_nbd.incoming = slot;
	return true;
}

/* Returns whether `buffer`, which starts `skip` bytes into the request, is full. */
static bool
receive_into(void *buffer, size_t skip, size_t length)
{
	while (g_nbd.received < skip + length) {
		size_t done = g_nbd.received - skip;
		ssize_t count = read(g_nbd.socket, (uint8_t *)buffer + done, length - done);

		if (!moved(count)) {
			return false;
		}
		g_nbd.received += (size_t)count;
	}
	return true;
}

/* Returns whether it started a request. */
static bool
receive_step(void)
{
	struct export_request *request;

	if (!receive_into(&g_nbd.header, 0, sizeof(g_nbd.header)) ||
	    (!g_nbd.incoming && !take_slot())) {
		return false;
	}
	request = request_of(g_nbd.incoming);
	if (request->type == MLS_IO_WRITE &&
	    !receive_into(request->data, sizeof(g_nbd.header), request->length)) {
		return false;
	}
	g_nbd.incoming = NULL;
	g_nbd.received = 0;
	export_submit(request);
	return true;
}

static int
on_socket(void *unused)
{
	while (g_nbd.interrupt && !STAILQ_EMPTY(&g_nbd.ended) && send_step()) {
	}
	while (g_nbd.interrupt && receive_step()) {
	}
	watch_socket();
	return SPDK_POLLER_BUSY;
}

static void
stop(void)
{
	spdk_interrupt_unregister(&g_nbd.interrupt);
}

int
nbd_serve(const char *bdev_name, int socket)
{
	static const struct export_driver driver = {answer, stop};
	int rc = export_open(bdev_name, &driver);

	if (rc != 0) {
		return rc;
	}
	g_nbd.socket = socket;
	g_nbd.large_buffer =
		mmap(NULL, LARGEST_IO, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (g_nbd.large_buffer == MAP_FAILED || fcntl(socket, F_SETFL, O_NONBLOCK) != 0) {
		return -errno;
	}
	STAILQ_INIT(&g_nbd.free);
	STAILQ_INIT(&g_nbd.ended);
	for (size_t i = 0; i < SERVE_DEPTH; i++) {
		release(&g_nbd.slots[i]);
	}
	g_nbd.events = SPDK_INTERRUPT_EVENT_IN;
	g_nbd.interrupt = SPDK_INTERRUPT_REGISTER(socket, on_socket, NULL);
	return g_nbd.interrupt ? 0 : -ENOMEM;
}
