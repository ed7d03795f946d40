/* SPDX-License-Identifier: MIT */
/* Reading and writing whole files, and capturing stderr. */
#ifndef KGO_TEST_FILE_IO_H
#define KGO_TEST_FILE_IO_H

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Returns the contents of the file at the path that @path_format expands to, as a string that the
 * caller may free. Fails the test if the file is not readable.
 */
[[gnu::format(printf, 1, 2)]] char *read_file(const char *path_format, ...);

/* Like read_file(), but returns NULL if @path is missing or empty. */
char *try_read_file(const char *path);

/* Writes @text to the existing file @path in one write(). Fails the test on an error. */
void write_file(const char *path, const char *text);

/* Like write_file(), but returns false on an error. */
bool try_write_file(const char *path, const char *text);

/* Mounts an empty tmpfs on @path, in a new mount namespace of the calling process. */
void mount_private_tmpfs(const char *path);

/* Redirects stderr to a new, empty file in memory. */
void capture_stderr(void);

/* Returns all that was written to stderr since the last capture_stderr(). */
char *read_captured_stderr(void);

#ifdef __cplusplus
}
#endif

#endif
