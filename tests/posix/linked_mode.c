// SPDX-License-Identifier: MIT
/* Actors that kgo_spawn() starts, and the cases that need kgo's own calls. */

#include "actor.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/support/fd_pair.h"
#include "tests/support/file_io.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/sockets.h"

static struct kgo_ctx *actor_context;
static struct fd_pair pair;

bool actors_are_tasks(void)
{
	return true;
}

static void task_main(void *actor)
{
	actor_main(actor);
}

void launch_actor(struct actor *actor)
{
	static bool is_started;

	if (!is_started)
		CHECK_EQ(kgo_start(nullptr), 0);
	is_started = true;
	CHECK_EQ(kgo_spawn_with(&(struct kgo_attr){ .ctx = actor_context }, task_main, actor), 0);
}

static long call_read(void *)
{
	return read(pair.in, &(char){ 0 }, 1);
}

static long call_write_forever(void *)
{
	static char buffer[1 << 16];

	while (write(pair.out, buffer, sizeof(buffer)) > 0)
		;
	return -1;
}

static long call_accept(void *)
{
	return accept(open_listener(AF_INET, 1), nullptr, nullptr);
}

static long call_poll(void *)
{
	return poll(&(struct pollfd){ .fd = pair.in, .events = POLLIN }, 1, -1);
}

static long call_select(void *)
{
	fd_set set = {};

	FD_SET(pair.in, &set);
	return select(pair.in + 1, &set, nullptr, nullptr, nullptr);
}

static long call_epoll_wait(void *)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd = epoll_create1(0);

	CHECK_EQ(epoll_ctl(fd, EPOLL_CTL_ADD, pair.in, &event), 0);
	return epoll_wait(fd, &event, 1, -1);
}

TEST(the_end_of_the_context_fails_each_wait_for_a_socket)
{
	long (*const calls[])(void *) = { call_read,   call_accept,	call_poll,
					  call_select, call_epoll_wait, call_write_forever };

	pair = fd_pair_open(UNIX_STREAM);
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
		struct actor *actor;

		actor_context = kgo_ctx_new(nullptr, KGO_FOREVER);
		actor = start_parked_actor(calls[i], nullptr);
		kgo_ctx_cancel(actor_context);
		CHECK_EQ(join_actor(actor), -ECANCELED);
		CHECK_EQ(run_actor(calls[i], nullptr), -ECANCELED);
	}
	/* A call that need not wait still succeeds. */
	CHECK_EQ(run_actor(call_read, nullptr), 1);
	CHECK_EQ(run_actor(call_poll, nullptr), 1);
}

TEST(the_end_of_the_context_does_not_affect_a_pipe)
{
	long (*const calls[])(void *) = { call_read, call_poll };

	pair = fd_pair_open(PIPE);
	actor_context = kgo_ctx_new(nullptr, KGO_FOREVER);
	kgo_ctx_cancel(actor_context);
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
		struct actor *actor = start_parked_actor(calls[i], nullptr);

		write_test_byte(pair.out);
		CHECK_EQ(join_actor(actor), 1);
	}
}

static void *get_task_id(void *)
{
	return (void *)kgo_id();
}

TEST(pthread_create_still_starts_a_kernel_thread)
{
	void *id;

	CHECK_EQ(kgo_start(nullptr), 0);
	CHECK_EQ(pthread_join(start_thread(get_task_id, nullptr), &id), 0);
	CHECK_EQ(id, 0);
	CHECK_EQ(kgo_finish(), 0);
	WAIT_UNTIL(count_threads() == 1);
}

static void lock_twice(void *)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&mutex);
	pthread_mutex_lock(&mutex);
}

TEST(a_deadlock_on_a_pthread_mutex_is_reported)
{
	capture_stderr();
	CHECK_EQ(kgo_run(nullptr, lock_twice, nullptr), -EDEADLK);
	CHECK_CONTAINS(read_captured_stderr(), "mutex");
}

static sem_t posted_by_handler;

static void post_semaphore(int)
{
	sem_post(&posted_by_handler);
}

static long wait_for_posts(void *)
{
	for (int i = 0; i < 20; i++)
		CHECK_EQ(TEMP_FAILURE_RETRY(sem_wait(&posted_by_handler)), 0);
	return 0;
}

static int signal_if_idle_worker(pid_t tid)
{
	bool is_worker = !strcmp(read_file("/proc/self/task/%d/comm", tid), "kgo-worker\n");

	return is_worker && !tgkill(getpid(), tid, SIGUSR1);
}

/* An idle worker is inside the scheduler's critical section. */
TEST(a_handler_that_interrupts_the_runtime_can_post_a_semaphore)
{
	struct actor *actor;

	sem_init(&posted_by_handler, 0, 0);
	signal(SIGUSR1, post_semaphore);
	actor = start_parked_actor(wait_for_posts, nullptr);
	WAIT_UNTIL(!sem_trywait(&actor->has_ended) ||
		   (sum_over_threads(getpid(), signal_if_idle_worker), false));
}

static long read_with_blocked_signal(void *)
{
	sigset_t set = {};

	sigaddset(&set, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &set, nullptr);
	return call_read(nullptr);
}

TEST(the_end_of_the_context_reaches_a_task_that_is_locked_to_its_thread)
{
	struct actor *actor;

	pair = fd_pair_open(TCP4);
	actor_context = kgo_ctx_new(nullptr, KGO_FOREVER);
	actor = start_actor(read_with_blocked_signal, nullptr);
	wait_until_blocked();
	kgo_ctx_cancel(actor_context);
	CHECK_EQ(join_actor(actor), -ECANCELED);
}
