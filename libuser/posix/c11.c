// SPDX-License-Identifier: MIT
/* The functions of <threads.h>. libc builds them on its own pthread functions, past the wrappers. */

#include <threads.h>

#include "posix/cond.h"
#include "posix/create.h"
#include "posix/futex_table.h"
#include "posix/join.h"
#include "posix/keys.h"
#include "posix/mutex.h"
#include "posix/once.h"
#include "posix/sleep.h"

static int to_thread_status(int err)
{
	switch (err) {
	case 0:
		return thrd_success;
	case ENOMEM:
		return thrd_nomem;
	case ETIMEDOUT:
		return thrd_timedout;
	case EBUSY:
		return thrd_busy;
	default:
		return thrd_error;
	}
}

/* On both architectures, a function returns an int in the lower half of a pointer's register. */
WRAPPER int wrap_thrd_create(thrd_t *thread, void *(*function)(void *arg), void *arg)
{
	return to_thread_status(wrap_pthread_create(thread, nullptr, function, arg));
}

WRAPPER int wrap_thrd_join(thrd_t thread, int *result)
{
	void *value;
	int err = wrap_pthread_join(thread, &value);

	if (!err && result)
		*result = (intptr_t)value;
	return to_thread_status(err);
}

WRAPPER int wrap_thrd_detach(thrd_t thread)
{
	return to_thread_status(wrap_pthread_detach(thread));
}

WRAPPER void wrap_thrd_exit(int result)
{
	wrap_pthread_exit((void *)(intptr_t)result);
}

WRAPPER thrd_t wrap_thrd_current(void)
{
	return wrap_pthread_self();
}

WRAPPER int wrap_thrd_sleep(const struct timespec *duration, struct timespec *remaining)
{
	int err = call_libc(wrap_nanosleep(duration, remaining));

	return !err ? 0 : err == -EINTR ? -1 : -2;
}

WRAPPER void wrap_thrd_yield(void)
{
	park_yield();
}

WRAPPER int wrap_mtx_lock(pthread_mutex_t *mutex)
{
	return to_thread_status(wrap_pthread_mutex_lock(mutex));
}

WRAPPER int wrap_mtx_trylock(pthread_mutex_t *mutex)
{
	return to_thread_status(wrap_pthread_mutex_trylock(mutex));
}

WRAPPER int wrap_mtx_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
	return to_thread_status(wrap_pthread_mutex_timedlock(mutex, time));
}

WRAPPER int wrap_mtx_unlock(pthread_mutex_t *mutex)
{
	return to_thread_status(wrap_pthread_mutex_unlock(mutex));
}

WRAPPER int wrap_cnd_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	return to_thread_status(wrap_pthread_cond_wait(cond, mutex));
}

WRAPPER int wrap_cnd_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
			       const struct timespec *time)
{
	return to_thread_status(wrap_pthread_cond_timedwait(cond, mutex, time));
}

WRAPPER int wrap_cnd_signal(pthread_cond_t *cond)
{
	return to_thread_status(wrap_pthread_cond_signal(cond));
}

WRAPPER int wrap_cnd_broadcast(pthread_cond_t *cond)
{
	return to_thread_status(wrap_pthread_cond_broadcast(cond));
}

WRAPPER void wrap_cnd_destroy(pthread_cond_t *cond)
{
	wrap_pthread_cond_destroy(cond);
}

WRAPPER void wrap_call_once(pthread_once_t *once, void (*function)(void))
{
	wrap_pthread_once(once, function);
}

WRAPPER int wrap_tss_create(tss_t *key, tss_dtor_t destructor)
{
	return to_thread_status(wrap_pthread_key_create(key, destructor));
}
