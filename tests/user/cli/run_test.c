// SPDX-License-Identifier: MIT
/* kgo run: what the program inherits, and which programs and systems the command refuses. */
#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/support/cli.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"

#define NOBODY 65534
/* ELFCLASS32, ELFDATA2LSB and EV_CURRENT follow the magic number. */
#define ELF32_IDENT ELFMAG "\1\1\1"

static void enter_private_directory(void)
{
	mount_private_tmpfs("/dev/shm");
	CHECK_EQ(chdir("/dev/shm"), 0);
}

static void create_file(const char *path, mode_t mode, const char *text)
{
	CHECK_EQ(close(creat(path, mode)), 0);
	write_file(path, text);
}

/* Copies the file @name of the build directory to @path. */
static void copy_build_file(const char *name, const char *path, mode_t mode)
{
	int source = open(get_build_path(name), O_RDONLY), destination = creat(path, 0);

	CHECK_GT(sendfile(destination, source, nullptr, 1 << 30), 0);
	CHECK_EQ(fchmod(destination, mode), 0);
	close(destination);
	close(source);
}

/* Copies a dynamically linked program to "patched", and overwrites @size bytes at @offset. */
static void patch_program(off_t offset, const void *bytes, size_t size)
{
	int fd;

	copy_build_file("examples/threads", "patched", 0755);
	fd = open("patched", O_WRONLY);
	CHECK_EQ(pwrite(fd, bytes, size, offset), size);
	close(fd);
}

static struct command run_shell(const char *script)
{
	return command_finish(
		command_start_program("/bin/sh", (const char *[]){ "sh", "-c", script, nullptr }));
}

TEST(the_threads_of_a_child_process_are_tasks)
{
	const char *output = KGO_OUTPUT("run", "sh", "-c", "\"$0\" 500; true",
					get_build_path("examples/threads"));

	CHECK_CONTAINS(output, "500 threads are waiting, on ");
	CHECK_LT(atoi(strstr(output, " on ") + strlen(" on ")), 250);
}

TEST(a_trace_has_the_names_of_the_threads)
{
	const char *output = KGO_OUTPUT("trace", "--buffer", "1", "--output", "-", "--",
					get_build_path("bin/kgo"), "run",
					get_build_path("examples/threads"), "3");

	CHECK_CONTAINS(output, "\"name\":\"waiter\"");
}

TEST(arguments_streams_and_status_are_the_programs)
{
	struct command command;
	int input[2];

	CHECK_EQ(pipe(input), 0);
	dprintf(input[1], "input\n");
	dup2(input[0], STDIN_FILENO);
	command = KGO("run", "sh", "-c", "read x; echo $$ $x \"$0|$1|$2\"; echo error >&2; exit 7",
		      "--help", "", "-p");
	CHECK_STREQ(command.out, format_string("%d input --help||-p\n", command.pid));
	CHECK_STREQ(command.err, "error\n");
	CHECK_EQ(command.status, 7);
	CHECK_EQ(wait_process(KGO_START("run", "sh", "-c", "kill -TERM $$").pid), SIGTERM);
}

TEST(signal_state_is_inherited)
{
	const char *format =
		"exec env --ignore-signal=CHLD,URG --block-signal=CHLD,USR1 %s grep -E '^(ShdPnd|Sig(Pnd|Blk|Ign))' /proc/self/status";
	const char *prefix = format_string("%s run", get_build_path("bin/kgo"));
	const char *expected = command_get_output(run_shell(format_string(format, "")));

	CHECK_STREQ(command_get_output(run_shell(format_string(format, prefix))), expected);
}

TEST(options_and_the_library_reach_the_environment)
{
	const char *output;

	setenv("LD_PRELOAD", "libm.so.6", 1);
	output = KGO_OUTPUT("run", "-p3", "--stack-size", "1 MiB", "--max-threads=2k", "--", "env");
	CHECK_CONTAINS(output, "KGO_PROCS=3\n");
	CHECK_CONTAINS(output, "KGO_STACK_SIZE=1 MiB\n");
	CHECK_CONTAINS(output, "KGO_MAX_THREADS=2k\n");
	CHECK_CONTAINS(output, format_string("LD_PRELOAD=%s:libm.so.6\n",
					     get_build_path("libkgo-posix.so.1")));
}

TEST(bad_arguments_are_named)
{
	check_refusal(KGO("run"), 125, "PROGRAM is missing");
	check_refusal(KGO("run", "--threads", "echo"), 125, "unrecognized option '--threads'");
	check_refusal(KGO("run", "--procs=0", "echo"), 125, "KGO_PROCS must be");
	check_refusal(KGO("run", "--stack-size=1x", "echo"), 125, "KGO_STACK_SIZE must be");
}

TEST(the_program_is_found_as_by_a_shell)
{
	enter_private_directory();
	create_file("echo", 0644, "");
	create_file("data", 0644, "");
	create_file("script", 0755, "echo $KGO_THREADS_AS_TASKS $1\n");
	setenv("PATH", "/missing::/usr/bin", 1);
	CHECK_STREQ(KGO_OUTPUT("run", "echo", "found"), "found\n");
	CHECK_STREQ(KGO_OUTPUT("run", "script", "argument"), "1 argument\n");
	check_refusal(KGO("run", "data"), 126, "./data: Permission denied");
	check_refusal(KGO("run", "/usr"), 126, "/usr: Is a directory");
	check_refusal(KGO("run", "no\033such"), 127, "no\\x1bsuch: command not found");
	check_refusal(KGO("run", ""), 127, ": command not found");
	check_refusal(KGO("run", "./missing"), 127, "./missing: No such file");
}

TEST(a_static_program_is_refused)
{
	check_refusal(KGO("run", get_build_path("tests/threads-static")), 126,
		      "threads-static is statically linked");
	check_refusal(KGO("run", get_build_path("tests/threads-static-pie")), 126,
		      "threads-static-pie is statically linked");
}

TEST(a_privileged_program_is_refused)
{
	const struct vfs_cap_data capabilities = { VFS_CAP_REVISION_2,
						   { { .permitted = 1 << CAP_NET_BIND_SERVICE } } };

	enter_private_directory();
	copy_build_file("examples/threads", "user", 04755);
	check_refusal(KGO("run", "./user"), 126, "./user is setuid");
	copy_build_file("examples/threads", "group", 02755);
	check_refusal(KGO("run", "./group"), 126, "./group is setgid");
	copy_build_file("examples/threads", "capable", 0755);
	CHECK_EQ(setxattr("capable", "security.capability", &capabilities, sizeof(capabilities), 0),
		 0);
	check_refusal(KGO("run", "./capable"), 126, "./capable has file capabilities");
	CHECK_EQ(setegid(NOBODY), 0);
	check_refusal(KGO("run", "echo"), 125, "effective user or group IDs differ");
}

TEST(the_interpreter_of_a_script_is_checked)
{
	enter_private_directory();
	copy_build_file("tests/threads-static", "static", 0755);
	create_file("inner", 0755, "#! ./static 1\n");
	create_file("outer", 0755, "#!./inner");
	check_refusal(KGO("run", "./outer"), 126,
		      "./outer: its interpreter ./inner: its interpreter ./static is statically");
	create_file("by-env", 0755, "#!/usr/bin/env -S NAME=value ./static 1\n");
	check_refusal(KGO("run", "./by-env"), 126, "its interpreter ./static is statically");
	create_file("crlf", 0755, "#!/bin/sh\r\n");
	check_refusal(KGO("run", "./crlf"), 127, "its interpreter /bin/sh\\x0d: No such file");
	create_file("loop", 0755, "#!./loop\n");
	check_refusal(KGO("run", "./loop"), 126, "Too many levels");
	create_file("valid", 0755, "#!/usr/bin/env sh\necho $0\n");
	CHECK_STREQ(KGO_OUTPUT("run", "./valid"), "./valid\n");
}

TEST(a_foreign_or_damaged_program_is_refused)
{
	const Elf32_Ehdr header = { .e_ident = ELF32_IDENT,
				    .e_type = ET_EXEC,
				    .e_machine = EM_386,
				    .e_phoff = sizeof(header),
				    .e_phentsize = sizeof(Elf32_Phdr),
				    .e_phnum = 1 };
	char start[4096];
	const char *loader;

	enter_private_directory();
	patch_program(0, &header, sizeof(header));
	check_refusal(KGO("run", "./patched"), 126, "./patched is a 32-bit program");
	patch_program(offsetof(Elf64_Ehdr, e_machine), &(uint16_t){ EM_RISCV }, 2);
	check_refusal(KGO("run", "./patched"), 126, "another architecture: its ELF machine is 243");

	CHECK_EQ(read(open("patched", O_RDONLY), start, sizeof(start)), sizeof(start));
	loader = memmem(start, sizeof(start), "/lib", 4);
	patch_program(loader - start, "/lib/ld-musl.so.1", sizeof("/lib/ld-musl.so.1"));
	check_refusal(KGO("run", "./patched"), 126, "uses the dynamic loader /lib/ld-musl.so.1");

	CHECK_EQ(truncate("patched", sizeof(Elf64_Ehdr)), 0);
	check_refusal(KGO("run", "./patched"), 126, "./patched: Exec format error");
	patch_program(0, "", 1);
	check_refusal(KGO("run", "./patched"), 126, "./patched: Exec format error");
}

TEST(a_missing_or_inaccessible_module_is_explained)
{
	enter_private_directory();
	CHECK_EQ(mount(DEVICE, DEVICE, nullptr, MS_BIND, nullptr), 0);
	CHECK_EQ(mount(nullptr, DEVICE, nullptr, MS_REMOUNT | MS_BIND | MS_NODEV, nullptr), 0);
	check_refusal(KGO("run", "echo"), 125, "no permission to open /dev/kgo");
	CHECK_EQ(mount("none", "/dev", "tmpfs", 0, nullptr), 0);
	check_refusal(KGO("run", "echo"), 125, "the kgo module is not loaded");
}

TEST(an_unusable_library_is_explained)
{
	enter_private_directory();
	CHECK_EQ(mkdir("a", 0755) | mkdir("a/bin", 0755), 0);
	copy_build_file("bin/kgo", "a/bin/kgo", 0755);
	check_refusal(run_shell("a/bin/kgo run echo"), 125,
		      "/dev/shm/a/libkgo-posix.so.1: cannot open shared object file");
	check_refusal(run_shell("mv a 'a b'; a?b/bin/kgo run echo"), 125,
		      "LD_PRELOAD cannot name /dev/shm/a b/libkgo-posix.so.1, which contains ' '");
	check_refusal(run_shell("mv a?b a:b; a?b/bin/kgo run echo"), 125, "which contains ':'");
}
