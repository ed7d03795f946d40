/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_KEYS_H
#define KGO_POSIX_KEYS_H

#include <pthread.h>

#include "posix/wrapper.h"

void run_thread_destructors(void);
WRAPPER int wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *value));

#endif
