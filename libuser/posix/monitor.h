/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_MONITOR_H
#define KGO_POSIX_MONITOR_H

#include <pthread.h>

pthread_t monitor_get_handle(void);
int monitor_start(void);
void monitor_stop(void);

#endif
