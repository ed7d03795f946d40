/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_ONCE_H
#define KGO_POSIX_ONCE_H

#include <pthread.h>

#include "posix/wrapper.h"

void once_reset_after_fork(void);
WRAPPER int wrap_pthread_once(pthread_once_t *once, void (*function)(void));

#endif
