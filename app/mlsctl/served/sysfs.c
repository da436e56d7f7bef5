/* SPDX-License-Identifier: BSD-3-Clause */

#include "sysfs.h"

struct path
sysfs_read(const char *path)
{
	FILE *file = fopen(path, "re");
	struct path line;

	if (file == NULL || fgets(line.text, sizeof(line.text), file) == NULL) {
		line.text[0] = '\0';
	}
	if (file != NULL) {
		fclose(file);
	}
	line.text[strcspn(line.text, "\n")] = '\0';
	return line;
}

bool
sysfs_write(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (file == NULL) {
		return false;
	}
	fprintf(file, "%s\n", text);
	return fclose(file) == 0;
}
