/* SPDX-License-Identifier: MIT */
#ifndef KGO_BASE_LOADER_LOCK_H
#define KGO_BASE_LOADER_LOCK_H

#include <pthread.h>

pthread_mutex_t *loader_lock_find(void);

#endif
