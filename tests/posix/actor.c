// SPDX-License-Identifier: MIT
/* The parts of actors that all modes share. */

#include "actor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/file_io.h"
#include "tests/support/procfs.h"

_Atomic int handler_call_count;
_Atomic pthread_t handler_thread;
static _Atomic unsigned int running_actor_count;

void actor_main(struct actor *actor)
{
	actor->thread = pthread_self();
	running_actor_count++;
	actor->result = actor->function(actor->arg);
	if (actor->result == -1)
		actor->result = -errno;
	running_actor_count--;
	sem_post(&actor->has_ended);
}

struct actor *start_actor(long (*function)(void *arg), void *arg)
{
	struct actor *actor = calloc(1, sizeof(*actor));

	*actor = (struct actor){ .function = function, .arg = arg };
	sem_init(&actor->has_ended, 0, 0);
	launch_actor(actor);
	return actor;
}

long join_actor(struct actor *actor)
{
	long result;

	CHECK_EQ(TEMP_FAILURE_RETRY(sem_wait(&actor->has_ended)), 0);
	result = actor->result;
	free(actor);
	return result;
}

long run_actor(long (*function)(void *arg), void *arg)
{
	return join_actor(start_actor(function, arg));
}

static int count_if_awake(pid_t tid)
{
	char path[64], *stat;
	bool is_awake;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	stat = try_read_file(path);
	is_awake = stat && tid != getpid() && strrchr(stat, ')')[2] != 'S';
	free(stat);
	return is_awake;
}

static bool other_threads_are_asleep(void)
{
	return !sum_over_threads(getpid(), count_if_awake);
}

static struct kgo_stats get_stats(void)
{
	struct kgo_stats stats;

	CHECK_EQ(kgo_stats(&stats), 0);
	return stats;
}

void wait_until_parked(unsigned int count)
{
	if (actors_are_tasks())
		WAIT_UNTIL(get_stats().tasks_waiting == count && other_threads_are_asleep() &&
			   !get_stats().tasks_syscall);
	else
		WAIT_UNTIL(count_threads() == count + 1 && other_threads_are_asleep());
}

void wait_until_blocked(void)
{
	WAIT_UNTIL(running_actor_count == 1 && other_threads_are_asleep());
}

struct actor *start_parked_actor(long (*function)(void *arg), void *arg)
{
	struct actor *actor = start_actor(function, arg);

	WAIT_UNTIL(running_actor_count);
	wait_until_parked(1);
	return actor;
}

static void count_signal(int)
{
	handler_thread = pthread_self();
	handler_call_count++;
}

void install_counting_handler(int signo, int flags)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = flags };

	CHECK_EQ(sigaction(signo, &action, nullptr), 0);
}

void interrupt_actor(struct actor *actor)
{
	int old_count = handler_call_count;

	CHECK_EQ(pthread_kill(actor->thread, SIGUSR1), 0);
	WAIT_UNTIL(handler_call_count == old_count + 1);
	CHECK_EQ(handler_thread, actor->thread);
}

static kgo_time to_nanoseconds(struct timespec time)
{
	return time.tv_sec * KGO_SEC + time.tv_nsec;
}

struct timespec get_time_after(clockid_t clock, kgo_time delay)
{
	struct timespec now;

	CHECK_EQ(clock_gettime(clock, &now), 0);
	delay += to_nanoseconds(now);
	return (struct timespec){ delay / KGO_SEC, delay % KGO_SEC };
}

void check_time_has_passed(clockid_t clock, struct timespec time)
{
	CHECK_GE(to_nanoseconds(get_time_after(clock, 0)), to_nanoseconds(time));
}
