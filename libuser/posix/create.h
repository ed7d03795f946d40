/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_CREATE_H
#define KGO_POSIX_CREATE_H

#include <pthread.h>

#include "posix/wrapper.h"

WRAPPER int wrap_pthread_create(pthread_t *handle, const pthread_attr_t *attr,
				void *(*function)(void *arg), void *arg);
[[noreturn]] WRAPPER void wrap_pthread_exit(void *result);
WRAPPER pthread_t wrap_pthread_self(void);

#endif
