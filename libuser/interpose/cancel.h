/* SPDX-License-Identifier: MIT */
#ifndef KGO_INTERPOSE_CANCEL_H
#define KGO_INTERPOSE_CANCEL_H

#include <pthread.h>

bool task_mark_cancelled(pthread_t thread);
void task_send_cancel_signal(pthread_t thread);

#endif
