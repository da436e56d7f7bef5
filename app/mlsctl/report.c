/* SPDX-License-Identifier: BSD-3-Clause */

/* A command builds one JSON object. The text form is made from that, so the two cannot differ. */

#include "report.h"

#include <uuid/uuid.h>

#include "text.h"

#define LABEL_WIDTH 22
#define BYTES_SUFFIX "_bytes"

json_t *
json_text(const char *text)
{
	json_t *string = json_string(text);
	char *ascii;

	if (string != NULL) {
		return string;
	}
	ascii = strdupa(text);
	for (char *at = ascii; *at != '\0'; at++) {
		*at = (uint8_t)*at < 0x80 ? *at : '?';
	}
	return json_string(ascii);
}

void
report_number(struct ctl *ctl, const char *name, uint64_t value)
{
	json_object_set_new(ctl->report, name, json_integer((json_int_t)value));
}

void
report_flag(struct ctl *ctl, const char *name, bool value)
{
	json_object_set_new(ctl->report, name, json_boolean(value));
}

void
report_text(struct ctl *ctl, const char *name, const char *text)
{
	json_object_set_new(ctl->report, name, json_text(text));
}

void
report_unknown(struct ctl *ctl, const char *name)
{
	json_object_set_new(ctl->report, name, json_null());
}

json_t *
report_list(struct ctl *ctl, const char *name)
{
	json_object_set_new(ctl->report, name, json_array());
	return json_object_get(ctl->report, name);
}

void
report_range(json_t *list, struct mls_range range)
{
	json_t *last = json_array_get(list, json_array_size(list) - 1);
	json_int_t offset, length;

	if (json_unpack(last, "{sI sI}", "offset", &offset, "length", &length) == 0 &&
	    (uint64_t)(offset + length) == range.offset) {
		json_integer_set(json_object_get(last, "length"),
				 length + (json_int_t)range.length);
		return;
	}
	json_array_append_new(list, json_pack("{sI sI}", "offset", (json_int_t)range.offset,
					      "length", (json_int_t)range.length));
}

json_t *
report_slot(const struct mls_info *info, int slot)
{
	return json_pack("{si so}", "slot", slot, "name", json_text(info->slots[slot].name));
}

static json_t *
describe_slot(const struct mls_info *info, const struct mls_slot_info *kind, int slot)
{
	json_t *entry = report_slot(info, slot);

	if (kind->kind != MLS_SLOT_KEY) {
		json_object_set_new(entry, "kind", json_string(mls_slot_kind_name(kind->kind)));
	}
	if (kind->kind == MLS_SLOT_PASSPHRASE) {
		json_object_set_new(entry, "memory_mib", json_integer(kind->memory_mib));
		json_object_set_new(entry, "passes", json_integer(kind->passes));
	}
	return entry;
}

void
report_header(struct ctl *ctl, const struct mls_info *info, const struct mls_slot_info *kinds)
{
	char uuid[UUID_STR_LEN];
	json_t *slots;

	uuid_unparse_lower(info->uuid, uuid);
	report_text(ctl, "uuid", uuid);
	report_number(ctl, "format_version", info->format_version);
	report_number(ctl, "generation", info->generation);
	report_number(ctl, "size_bytes", info->size_bytes);
	report_number(ctl, "base_bytes", info->base_bytes);
	report_number(ctl, "block_size", info->block_size);
	report_number(ctl, "spare_percent", info->spare_percent);
	slots = report_list(ctl, "key_slots");
	for (int i = 0; i < (int)MLS_KEY_SLOTS; i++) {
		if (info->slots[i].used) {
			json_array_append_new(slots, describe_slot(info, &kinds[i], i));
		}
	}
}

void
report_volume(struct ctl *ctl)
{
	struct mls_slot_info kinds[MLS_KEY_SLOTS];
	char receipt[MLS_RECEIPT_SIZE];
	struct mls_stats stats;
	struct mls_info info;

	mls_volume_get_stats(ctl->volume, &stats);
	mls_volume_get_info(ctl->volume, &info);
	mls_volume_get_slots(ctl->volume, kinds);
	report_header(ctl, &info, kinds);
	report_text(ctl, "cipher", mls_cipher_name(stats.cipher));
	mls_volume_get_receipt(ctl->volume, receipt);
	report_text(ctl, "receipt", receipt);
	members_report(ctl);
}

static void
print_scalar(FILE *stream, json_t *value)
{
	if (json_is_string(value)) {
		print_sanitized(stream, json_string_value(value));
	} else if (json_is_boolean(value)) {
		fputs(json_is_true(value) ? "yes" : "no", stream);
	} else {
		fprintf(stream, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	}
}

/* Each entry, a string or a flat object, gets a line. */
static void
print_list(FILE *stream, json_t *list)
{
	json_t *entry, *value;
	const char *name;
	size_t i;

	if (json_array_size(list) == 0) {
		fputs("none", stream);
	}
	json_array_foreach(list, i, entry)
	{
		const char *separator = "";

		if (i > 0) {
			fprintf(stream, "\n%*s", LABEL_WIDTH, "");
		}
		if (json_is_string(entry)) {
			print_scalar(stream, entry);
		}
		json_object_foreach(entry, name, value)
		{
			fprintf(stream, "%s%s ", separator, name);
			print_scalar(stream, value);
			separator = ", ";
		}
	}
}

static void
print_field(FILE *stream, const char *name, json_t *value)
{
	const char *suffix = strstr(name, BYTES_SUFFIX);
	int len = (int)(suffix != NULL ? (size_t)(suffix - name) : strlen(name));

	for (int i = 0; i < len; i++) {
		fputc(name[i] == '_' ? ' ' : name[i], stream);
	}
	fprintf(stream, "%-*s", LABEL_WIDTH - len, ":");
	if (json_is_array(value)) {
		print_list(stream, value);
	} else if (json_is_null(value)) {
		fputs("unknown", stream);
	} else if (suffix != NULL) {
		fprintf(stream, "%s (%" JSON_INTEGER_FORMAT " bytes)",
			size_text((uint64_t)json_integer_value(value)).text,
			json_integer_value(value));
	} else {
		print_scalar(stream, value);
	}
	fputc('\n', stream);
}

void
report_print(struct ctl *ctl)
{
	FILE *stream = ctl->stdout_has_data ? stderr : stdout;
	const char *name;
	json_t *value;

	if (ctl->options.text[OPT_JSON] != NULL) {
		json_dumpf(ctl->report, stream, JSON_INDENT(2) | JSON_ENSURE_ASCII);
		fputc('\n', stream);
		return;
	}
	json_object_foreach(ctl->report, name, value)
	{
		print_field(stream, name, value);
	}
}
