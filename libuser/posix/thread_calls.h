/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_THREAD_CALLS_H
#define KGO_POSIX_THREAD_CALLS_H

#include "posix/vthread.h"
#include "posix/wrapper.h"

void pin_caller(void);
pid_t vthread_pin(struct vthread *thread);
WRAPPER int wrap_pthread_setname_np(pthread_t handle, const char *name);
WRAPPER int wrap_pthread_getname_np(pthread_t handle, char *name, size_t size);

#endif
