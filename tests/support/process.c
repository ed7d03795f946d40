// SPDX-License-Identifier: MIT
#include "process.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"
#include "string_utils.h"

void *alloc_shared_memory(size_t size)
{
	void *memory =
		mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK_NE(memory, MAP_FAILED);
	return memory;
}

pid_t start_process(void (*fn)(void *), void *arg)
{
	pid_t pid = fork();

	CHECK_GE(pid, 0);
	if (pid)
		return pid;
	fn(arg);
	_exit(0);
}

int wait_process(pid_t pid)
{
	int status;

	CHECK_EQ(waitpid(pid, &status, 0), pid);
	return status;
}

void run_process(void (*fn)(void *), void *arg)
{
	CHECK_EQ(wait_process(start_process(fn, arg)), 0);
}

const char *check_killed_by(int sig, void (*fn)(void *), void *arg)
{
	static struct test_child child;

	test_run_child(&child, fn, arg);
	if (!WIFSIGNALED(child.status) || WTERMSIG(child.status) != sig)
		FAIL("expected signal %d, got status %#x and \"%s\"", sig, child.status, child.err);
	return child.err;
}

pthread_t start_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, nullptr, fn, arg), 0);
	return thread;
}

void join_thread(pthread_t thread)
{
	CHECK_EQ(pthread_join(thread, nullptr), 0);
}

char *get_build_path(const char *name)
{
	char *program = realpath("/proc/self/exe", nullptr), *end = nullptr;

	for (char *next = program; (next = strchr(next + 1, '/'));) {
		if (strstr(next, "/tests/") == next || strstr(next, "/toolchain/") == next)
			end = next;
	}
	CHECK(end);
	return format_string("%.*s/%s", (int)(end - program), program, name);
}
