/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_COND_H
#define KGO_POSIX_COND_H

#include <pthread.h>

#include "posix/wrapper.h"

void cond_reset_after_fork(void);
WRAPPER int wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
WRAPPER int wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
					const struct timespec *time);
WRAPPER int wrap_pthread_cond_signal(pthread_cond_t *cond);
WRAPPER int wrap_pthread_cond_broadcast(pthread_cond_t *cond);
WRAPPER int wrap_pthread_cond_destroy(pthread_cond_t *cond);

#endif
