// SPDX-License-Identifier: MIT
/* Finding the program of kgo run, and checking that the dynamic loader would preload into it. */

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <paths.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "program.h"
#include "text.h"

/* The kernel's limits on the first line of a script, and on scripts as interpreters. */
#define HEADER_SIZE 256
#define MAX_INTERPRETER_DEPTH 5

/* What a program must have in common with kgo itself. */
struct platform {
	unsigned int elf_class, byte_order, machine;
	char *loader; /* nullptr if the program is statically linked */
};

void exit_with_exec_error(const char *subject, int error)
{
	errx(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "%s: %s", subject,
	     strerror(error));
}

/* Returns 0 if the caller may execute the file @path, or else an errno. */
static int get_exec_error(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
	return access(path, X_OK) ? errno : 0;
}

/* Returns the first match of @name in PATH that is executable, or else the first, or nullptr. */
static char *search_path(const char *name)
{
	const char *directory = getenv("PATH") ?: _PATH_DEFPATH;
	char *first_match = nullptr;

	if (strchr(name, '/'))
		return format_string("%s", name);
	do {
		int length = strcspn(directory, ":");
		char *path = format_string("%.*s/%s", length ?: 1, length ? directory : ".", name);
		int error = get_exec_error(path);

		if (!error) {
			free(first_match);
			return path;
		}
		if (!first_match && error == EACCES && !access(path, F_OK))
			first_match = path;
		else
			free(path);
		directory += length;
	} while (*directory++);
	return first_match;
}

char *program_find(const char *name)
{
	char *path = search_path(name);

	if (!path)
		errx(EXIT_NOT_FOUND, "%s: command not found", escape_text(name));
	return path;
}

static int open_program(const char *path, const char *subject)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		err(EXIT_CANNOT_EXECUTE, "%s cannot be read to check how it is linked", subject);
	return fd;
}

static struct platform read_platform(int fd, const char *subject)
{
	struct platform platform;
	GElf_Ehdr header;
	GElf_Phdr segment;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, nullptr);
	if (!gelf_getehdr(elf, &header) || (header.e_type != ET_EXEC && header.e_type != ET_DYN) ||
	    !gelf_getphdr(elf, 0, &segment))
		exit_with_exec_error(subject, ENOEXEC);
	platform = (struct platform){ header.e_ident[EI_CLASS], header.e_ident[EI_DATA],
				      .machine = header.e_machine };
	for (int i = 0; !platform.loader && gelf_getphdr(elf, i, &segment); i++) {
		char loader[PATH_MAX] = "";

		if (segment.p_type != PT_INTERP)
			continue;
		if (pread(fd, loader, sizeof(loader) - 1, segment.p_offset) <= 0)
			exit_with_exec_error(subject, ENOEXEC);
		platform.loader = format_string("%s", loader);
	}
	elf_end(elf);
	return platform;
}

static void check_platform(int fd, const char *subject)
{
	int own_fd = open_program("/proc/self/exe", "kgo");
	struct platform actual = read_platform(fd, subject), own = read_platform(own_fd, "kgo");

	if (actual.elf_class != own.elf_class)
		errx(EXIT_CANNOT_EXECUTE, "%s is a 32-bit program, and libkgo is a 64-bit library",
		     subject);
	if (actual.machine != own.machine || actual.byte_order != own.byte_order)
		errx(EXIT_CANNOT_EXECUTE,
		     "%s is for another architecture: its ELF machine is %u, and libkgo's is %u",
		     subject, actual.machine, own.machine);
	if (!actual.loader)
		errx(EXIT_CANNOT_EXECUTE,
		     "%s is statically linked, so no library can be preloaded into it", subject);
	if (own.loader && strcmp(basename(actual.loader), basename(own.loader)))
		errx(EXIT_CANNOT_EXECUTE, "%s uses the dynamic loader %s, and libkgo needs glibc's",
		     subject, escape_text(actual.loader));
	free(actual.loader);
	free(own.loader);
	close(own_fd);
}

/* Whether these take effect depends on the caller, but the result of kgo run should not. */
static void check_privileges(int fd, const char *subject)
{
	const char *cause = nullptr;
	struct stat status;

	if (fstat(fd, &status))
		exit_with_exec_error(subject, errno);
	if (status.st_mode & S_ISUID)
		cause = "is setuid";
	else if (status.st_mode & S_ISGID)
		cause = "is setgid";
	else if (fgetxattr(fd, "security.capability", nullptr, 0) > 0)
		cause = "has file capabilities";
	if (cause)
		errx(EXIT_CANNOT_EXECUTE,
		     "%s %s, and the dynamic loader ignores LD_PRELOAD in a privileged program",
		     subject, cause);
}

static void check_file(const char *path, const char *subject, int depth);

static void check_interpreter(const char *path, const char *script_subject, int depth)
{
	char *name = escape_text(path);
	char *subject = format_string("%s: its interpreter %s", script_subject, name);

	check_file(path, subject, depth + 1);
	free(subject);
	free(name);
}

/* Checks the interpreter in @line, which follows "#!", and for env(1) the program that it runs. */
static void check_script(char *line, const char *subject, int depth)
{
	char *word = strtok_r(strsep(&line, "\n"), " \t", &line), *path;

	check_interpreter(word ?: _PATH_BSHELL, subject, depth);
	if (!word || strcmp(basename(word), "env"))
		return;
	do
		word = strtok_r(nullptr, " \t", &line);
	while (word && (*word == '-' || strchr(word, '=')));
	path = word ? search_path(word) : nullptr;
	if (path)
		check_interpreter(path, subject, depth);
	free(path);
}

/* Messages call the file @subject. @depth counts the scripts that have led to it. */
static void check_file(const char *path, const char *subject, int depth)
{
	int error = depth > MAX_INTERPRETER_DEPTH ? ELOOP : get_exec_error(path), fd;
	char header[HEADER_SIZE + 1] = "";
	ssize_t length;

	if (error)
		exit_with_exec_error(subject, error);
	fd = open_program(path, subject);
	length = read(fd, header, HEADER_SIZE);
	if (length < 0)
		exit_with_exec_error(subject, errno);

	if (!memcmp(header, ELFMAG, SELFMAG)) {
		check_platform(fd, subject);
		check_privileges(fd, subject);
	} else if (!memcmp(header, "#!", 2)) {
		check_script(header + 2, subject, depth);
	} else if (strchr(header, '\n') || strlen(header) == (size_t)length) {
		/* execvp() passes a text file to the shell. */
		check_interpreter(_PATH_BSHELL, subject, depth);
	} else {
		exit_with_exec_error(subject, ENOEXEC);
	}
	close(fd);
}

void program_check(const char *path)
{
	char *subject = escape_text(path);

	check_file(path, subject, 0);
	free(subject);
}
