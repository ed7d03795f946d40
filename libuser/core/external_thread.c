// SPDX-License-Identifier: MIT
/*
 * Support for external threads, which kgo did not create. They share one placeholder M, external_m,
 * under a mutex, so that the rest of the library can treat them like tasks. Holding the mutex also
 * prevents runtime.state from changing.
 */

#include <pthread.h>

#include "core/external_thread.h"

/* Recursive, because the manager calls library functions while it holds the mutex. */
static pthread_mutex_t external_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
/* The run queue of this P stays empty. @armed is minimal, so timers_publish() does nothing. */
static struct kgo_p_shared external_p_shared = { .armed = INT64_MIN };
static struct proc external_p = { .shared = &external_p_shared };

/* It is raised before the mutex is locked, so a signal handler never misses a holder. */
static thread_local unsigned int lock_depth;

struct machine external_m = { .p = &external_p, .p_shared = &external_p_shared };

struct machine *external_m_lock(void)
{
	lock_depth++;
	barrier();
	pthread_mutex_lock(&external_mutex);
	return &external_m;
}

void external_m_unlock(void)
{
	pthread_mutex_unlock(&external_mutex);
	barrier();
	lock_depth--;
}

bool external_m_is_held(void)
{
	return lock_depth;
}

/* Reinitializes the mutex in a forked child, where the thread that held it does not exist. */
void external_m_reset_after_fork(void)
{
	external_mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}
