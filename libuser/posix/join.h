/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_JOIN_H
#define KGO_POSIX_JOIN_H

#include "posix/vthread.h"
#include "posix/wrapper.h"

void vthread_free(struct vthread *thread);
void vthread_report_exit(struct vthread *thread);
WRAPPER int wrap_pthread_join(pthread_t handle, void **result);
WRAPPER int wrap_pthread_detach(pthread_t handle);

#endif
