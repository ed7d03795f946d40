// SPDX-License-Identifier: MIT
/* No write to a stack is lost, whoever makes it, while the stacks are constantly being compacted. */
#include <fcntl.h>
#include <kgo.h>
#include <liburing.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/compaction.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"
#include "uapi/abi.h"

#define TASK_COUNT 12
#define BUFFER_SIZE 512
#define DIRECT_SIZE (4 * KIB)
#define OFFSET_COUNT 16

/* On the stack of each task. */
static struct target {
	alignas(DIRECT_SIZE) char direct_buffer[DIRECT_SIZE];
	char read_buffer[BUFFER_SIZE], uring_buffer[BUFFER_SIZE];
	atomic_long counter;
	char zeros[24 * KIB]; /* a stack that is dense is not compacted */
} *targets[TASK_COUNT];

static kgo_wg started;
static atomic_bool is_stopping;
static atomic_long expected_counters[TASK_COUNT], compaction_count;
static int pattern_fd, direct_fd;
static char direct_content[OFFSET_COUNT][DIRECT_SIZE];
static struct io_uring ring;
/* Linux itself can lose a direct read that overlaps a fork, if the file system does not pin pages. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
/* A child must not see an increment half done. */
static pthread_mutex_t counter_lock = PTHREAD_MUTEX_INITIALIZER;

static void park_recursively(int depth, size_t offset)
{
	char frame[BUFFER_SIZE];

	pattern_write(frame, offset, sizeof(frame));
	if (depth)
		park_recursively(depth - 1, offset + 1);
	if (depth % 8 == 0)
		CHECK_OK(kgo_sleep(5 * KGO_MS));
	pattern_check(frame, offset, sizeof(frame));
}

static void run_task(void *index)
{
	static thread_local long tls_round;
	struct target target = {};

	targets[(long)index] = &target;
	kgo_wg_done(&started);
	for (long round = 0; !is_stopping; round++) {
		CHECK_EQ(tls_round++, round);
		park_recursively(round % 20, round);
	}
}

static void increment_counter(int index, long)
{
	pthread_mutex_lock(&counter_lock);
	for (int i = 0; i < 64; i++)
		CHECK_EQ(targets[index]->counter++, expected_counters[index]++);
	pthread_mutex_unlock(&counter_lock);
}

/* Each of these also checks that the data of its previous round is still there. */
static void read_by_system_call(int index, long round)
{
	char *buffer = targets[index]->read_buffer;

	if (round)
		pattern_check(buffer, (round - 1) % OFFSET_COUNT, BUFFER_SIZE);
	CHECK_EQ(pread(pattern_fd, buffer, BUFFER_SIZE, round % OFFSET_COUNT), BUFFER_SIZE);
}

static void read_by_io_uring(int index, long round)
{
	char *buffer = targets[index]->uring_buffer;
	struct io_uring_sqe *request = io_uring_get_sqe(&ring);
	struct io_uring_cqe *completion;

	if (round)
		pattern_check(buffer, (round - 1) % OFFSET_COUNT, BUFFER_SIZE);
	io_uring_prep_read(request, pattern_fd, buffer, BUFFER_SIZE, round % OFFSET_COUNT);
	io_uring_sqe_set_flags(request, IOSQE_ASYNC);
	CHECK_EQ(io_uring_submit(&ring), 1);
	CHECK_OK(io_uring_wait_cqe(&ring, &completion));
	CHECK_EQ(completion->res, BUFFER_SIZE);
	io_uring_cqe_seen(&ring, completion);
}

static void read_directly(int index, long round)
{
	char *buffer = targets[index]->direct_buffer;

	if (round)
		CHECK(!memcmp(buffer, direct_content[(round - 1) % OFFSET_COUNT], DIRECT_SIZE));
	pthread_mutex_lock(&fork_lock);
	CHECK_EQ(pread(direct_fd, buffer, DIRECT_SIZE, round % OFFSET_COUNT * DIRECT_SIZE),
		 DIRECT_SIZE);
	pthread_mutex_unlock(&fork_lock);
}

/* Reads the counters only after the parent has changed and compacted them again. */
static void check_counters_in_child(void *pipe_fds)
{
	char byte;

	CHECK_EQ(read(*(int *)pipe_fds, &byte, 1), 1);
	for (int i = 0; i < TASK_COUNT; i++)
		CHECK_EQ(targets[i]->counter, expected_counters[i]);
}

static void fork_and_check(int index, long)
{
	long old_count;
	int pipe_fds[2];
	pid_t child;

	if (index)
		return;
	CHECK_EQ(pipe(pipe_fds), 0);
	pthread_mutex_lock(&fork_lock);
	pthread_mutex_lock(&counter_lock);
	child = start_process(check_counters_in_child, pipe_fds);
	pthread_mutex_unlock(&counter_lock);
	pthread_mutex_unlock(&fork_lock);
	old_count = compaction_count;
	WAIT_UNTIL(compaction_count > old_count + 2 * TASK_COUNT);
	CHECK_EQ(write(pipe_fds[1], "", 1), 1);
	CHECK_EQ(wait_process(child), 0);
	close(pipe_fds[0]);
	close(pipe_fds[1]);
}

static struct writer {
	void (*access)(int index, long round);
	long min_round_count;
	pthread_t thread;
} writers[] = {
	{ .access = increment_counter, .min_round_count = 100 },
	{ .access = read_by_system_call, .min_round_count = 100 },
	{ .access = read_by_io_uring, .min_round_count = 10 },
	{ .access = read_directly, .min_round_count = 10 },
	{ .access = fork_and_check, .min_round_count = 5 },
};

/* The writers that have not done their minimum, plus one for the compacting thread. */
static atomic_int unfinished_count = countof(writers) + 1;

static void *run_writer(void *arg)
{
	struct writer *writer = arg;

	for (long round = 0; unfinished_count; round++) {
		for (int i = 0; i < TASK_COUNT; i++)
			writer->access(i, round);
		if (round == scale_count(writer->min_round_count))
			unfinished_count--;
		sched_yield();
	}
	return nullptr;
}

static void *compact_constantly(void *)
{
	const unsigned int live_states = (1 << KGO_G_DEAD) - (1 << KGO_G_RUNNABLE);
	bool has_finished = false;

	for (; !is_stopping; sched_yield()) {
		compaction_count += compact_stacks(live_states, 0);
		if (!has_finished && compaction_count >= scale_count(500)) {
			has_finished = true;
			unfinished_count--;
		}
	}
	return nullptr;
}

TEST(no_write_is_lost)
{
	pthread_t compactor;

	pattern_fd = pattern_create_file(BUFFER_SIZE + OFFSET_COUNT);
	direct_fd = open("/bin/sh", O_RDONLY | O_DIRECT);
	CHECK_EQ(read(open("/bin/sh", O_RDONLY), direct_content, sizeof(direct_content)),
		 sizeof(direct_content));
	CHECK_OK(io_uring_queue_init(1, &ring, 0));
	kgo_wg_add(&started, TASK_COUNT);
	start_runtime(2);
	spawn_tasks(nullptr, TASK_COUNT, run_task);
	join_tasks(&started);

	compactor = start_thread(compact_constantly, nullptr);
	for (size_t i = 0; i < countof(writers); i++)
		writers[i].thread = start_thread(run_writer, &writers[i]);
	for (size_t i = 0; i < countof(writers); i++)
		join_thread(writers[i].thread);
	is_stopping = true;
	join_thread(compactor);
	CHECK_OK(kgo_finish());
}
