/* SPDX-License-Identifier: MIT */
/*
 * Each case of this directory runs its calls in actors, and must have the same outcome in each mode:
 *
 *	threads		an actor is a kernel thread, and the program lacks libkgo-posix
 *	run		an actor is a thread, which libkgo-posix makes a task as under `kgo run`
 *	linked		an actor is a task of kgo_spawn()
 */
#ifndef KGO_TEST_ACTOR_H
#define KGO_TEST_ACTOR_H

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/support/harness.h"
#include "tests/support/polling.h"

#ifdef __cplusplus
extern "C" {
#endif

struct actor {
	long (*function)(void *arg);
	void *arg;
	pthread_t thread; /* valid once the actor is parked */
	long result; /* of @function, or the negative errno if that is -1 */
	sem_t has_ended;
};

/* Whether actors are meant to be tasks. */
bool actors_are_tasks(void);

struct actor *start_actor(long (*function)(void *arg), void *arg);
/* Returns the actor's result, and frees it. */
long join_actor(struct actor *actor);
long run_actor(long (*function)(void *arg), void *arg);
/* The part of start_actor() that depends on the mode. It calls actor_main(). */
void launch_actor(struct actor *actor);
void actor_main(struct actor *actor);

/* Waits until @count actors are waiting. If they are tasks, they must hold no thread. */
void wait_until_parked(unsigned int count);
/* Waits until one actor is blocked in the kernel. */
void wait_until_blocked(void);
/* start_actor() and wait_until_parked(1). */
struct actor *start_parked_actor(long (*function)(void *arg), void *arg);

/* The number of calls of the handler below, and pthread_self() in the last. */
extern _Atomic(int) handler_call_count;
extern _Atomic(pthread_t) handler_thread;
void install_counting_handler(int signo, int flags);
/* Sends SIGUSR1 to @actor, and waits for the handler. */
void interrupt_actor(struct actor *actor);

/* Returns the time that is @delay from now on @clock. */
struct timespec get_time_after(clockid_t clock, kgo_time delay);
void check_time_has_passed(clockid_t clock, struct timespec time);

#ifdef __cplusplus
}
#endif

#endif
