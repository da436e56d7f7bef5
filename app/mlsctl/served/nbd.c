/* SPDX-License-Identifier: BSD-3-Clause */

#include "driver.h"

#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <linux/nbd.h>

#include "../../mls_serve/protocol.h"
#include "client.h"
#include "sysfs.h"

#define FLAG_SEND_WRITE_ZEROES (1u << 6)

union message {
	struct nlmsghdr header;
	char bytes[8192];
};

static struct nlmsghdr *
begin(union message *message, uint16_t family, uint8_t command)
{
	struct nlmsghdr *header = mnl_nlmsg_put_header(message);
	struct genlmsghdr *generic = mnl_nlmsg_put_extra_header(header, sizeof(*generic));

	header->nlmsg_type = family;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	*generic = (struct genlmsghdr){.cmd = command, .version = NBD_GENL_VERSION};
	return header;
}

/* The two replies that are read here each have what is wanted in the attribute of type 1. */
_Static_assert(CTRL_ATTR_FAMILY_ID == 1 && NBD_ATTR_INDEX == 1, "one parser serves both");

static int
on_attribute(const struct nlattr *attribute, void *number)
{
	if (mnl_attr_get_type(attribute) == 1) {
		*(int *)number = mnl_attr_get_payload_len(attribute) == sizeof(uint16_t)
					 ? mnl_attr_get_u16(attribute)
					 : (int)mnl_attr_get_u32(attribute);
	}
	return MNL_CB_OK;
}

static int
on_reply(const struct nlmsghdr *header, void *number)
{
	return mnl_attr_parse(header, sizeof(struct genlmsghdr), on_attribute, number);
}

/* Returns the number in the reply, 0 if there is none, or a negative errno. */
static int
send_message(union message *message)
{
	struct mnl_socket *link = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
	int number = 0, rc = MNL_CB_ERROR;

	if (link != NULL && mnl_socket_sendto(link, message, message->header.nlmsg_len) > 0) {
		do {
			ssize_t len = mnl_socket_recvfrom(link, message, sizeof(*message));

			rc = len < 0 ? MNL_CB_ERROR
				     : mnl_cb_run(message, (size_t)len, 0, 0, on_reply, &number);
		} while (rc == MNL_CB_OK);
	}
	number = rc == MNL_CB_ERROR ? -errno : number;
	if (link != NULL) {
		mnl_socket_close(link);
	}
	return number;
}

static struct path
mark_of(const struct record *record)
{
	return path_printf("mls:%s:%d", record->name, record->pid);
}

/* Starts a command about the record's device, or about a new one if it has none. */
static int
begin_command(union message *message, const struct record *record, uint8_t command)
{
	struct nlmsghdr *header = begin(message, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
	int family;

	mnl_attr_put_strz(header, CTRL_ATTR_FAMILY_NAME, NBD_GENL_FAMILY_NAME);
	family = send_message(message);
	if (family < 0) {
		return family;
	}
	begin(message, (uint16_t)family, command);
	if (record->index >= 0) {
		mnl_attr_put_u32(header, NBD_ATTR_INDEX, (uint32_t)record->index);
	}
	mnl_attr_put_strz(header, NBD_ATTR_BACKEND_IDENTIFIER, mark_of(record).text);
	return 0;
}

static void
put_shape(struct nlmsghdr *header, const struct device_shape *shape)
{
	const uint64_t writable = NBD_FLAG_SEND_FLUSH | NBD_FLAG_SEND_FUA | NBD_FLAG_SEND_TRIM |
				  FLAG_SEND_WRITE_ZEROES;
	struct nlattr *sockets, *item;

	mnl_attr_put_u64(header, NBD_ATTR_SIZE_BYTES, shape->size_bytes);
	mnl_attr_put_u64(header, NBD_ATTR_BLOCK_SIZE_BYTES, shape->block_size);
	mnl_attr_put_u64(header, NBD_ATTR_SERVER_FLAGS,
			 NBD_FLAG_HAS_FLAGS | (shape->read_only ? NBD_FLAG_READ_ONLY : writable));
	/* With any other timeout, one stall of the base would end the device. */
	mnl_attr_put_u64(header, NBD_ATTR_TIMEOUT, 0);
	sockets = mnl_attr_nest_start(header, NBD_ATTR_SOCKETS);
	item = mnl_attr_nest_start(header, NBD_SOCK_ITEM);
	mnl_attr_put_u32(header, NBD_SOCK_FD, (uint32_t)shape->kernel_socket);
	mnl_attr_nest_end(header, item);
	mnl_attr_nest_end(header, sockets);
}

static int
attach(struct ctl *ctl, struct record *record, const struct device_shape *shape)
{
	union message message;
	int rc = begin_command(&message, record, NBD_CMD_CONNECT);

	if (rc != 0) {
		return mls_error_set(&ctl->error, -ENODEV, "the kernel offers no NBD (%s)",
				     strerror(-rc));
	}
	rc = client_call(
		ctl, record->name, "mls_serve_attach",
		json_pack("{ss si}", "name", shape->bdev_name, "nbd_fd", shape->server_socket),
		NULL);
	if (rc != 0) {
		return rc == -ENODEV ? -EIO : rc;
	}
	put_shape(&message.header, shape);
	rc = send_message(&message);
	if (rc < 0) {
		return mls_error_set(&ctl->error, -EIO, "cannot connect an NBD device: %s",
				     strerror(-rc));
	}
	record->index = rc;
	/* Larger requests work too, but one at a time. */
	sysfs_write(path_printf("/sys/block/nbd%d/queue/max_sectors_kb", record->index).text,
		    path_printf("%u", SERVE_MAX_IO / 1024).text);
	return 0;
}

static bool
owns(const struct record *record)
{
	return strcmp(sysfs_read(path_printf("/sys/block/nbd%d/backend", record->index).text).text,
		      mark_of(record).text) == 0;
}

static int
resize(const struct record *record, uint64_t size_bytes)
{
	union message message;
	int rc = begin_command(&message, record, NBD_CMD_RECONFIGURE);

	if (rc != 0) {
		return rc;
	}
	mnl_attr_put_u64(&message.header, NBD_ATTR_SIZE_BYTES, size_bytes);
	return send_message(&message);
}

static int
disconnect(const struct record *record)
{
	union message message;

	return begin_command(&message, record, NBD_CMD_DISCONNECT) ?: send_message(&message);
}

const struct driver NBD_DRIVER = {
	.name = "nbd",
	.module = "nbd",
	.prefix = "nbd",
	.attach = attach,
	.owns = owns,
	.resize = resize,
	.stop = disconnect,
	.remove = disconnect,
};
