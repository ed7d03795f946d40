// SPDX-License-Identifier: MIT
#include "file_io.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "harness.h"

char *try_read_file(const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = nullptr;
	size_t size;

	if (!file)
		return nullptr;
	if (getdelim(&text, &size, '\0', file) < 0) {
		free(text);
		text = nullptr;
	}
	fclose(file);
	return text;
}

char *read_file(const char *path_format, ...)
{
	char path[PATH_MAX], *text;
	va_list args;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);

	if (access(path, R_OK))
		FAIL("cannot read %s: %m", path);
	text = try_read_file(path);
	return text ? text : strdup("");
}

void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		FAIL("cannot write \"%s\" to %s: %m", text, path);
	close(fd);
}

bool try_write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool written = fd >= 0 && write(fd, text, strlen(text)) >= 0;

	close(fd);
	return written;
}

void mount_private_tmpfs(const char *path)
{
	CHECK_EQ(unshare(CLONE_NEWNS), 0);
	CHECK_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
	CHECK_EQ(mount("none", path, "tmpfs", 0, nullptr), 0);
}

void capture_stderr(void)
{
	int fd = memfd_create("stderr", MFD_CLOEXEC);

	CHECK_EQ(dup2(fd, STDERR_FILENO), STDERR_FILENO);
	close(fd);
}

char *read_captured_stderr(void)
{
	return read_file("/proc/self/fd/2");
}
