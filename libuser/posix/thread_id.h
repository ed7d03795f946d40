/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_THREAD_ID_H
#define KGO_POSIX_THREAD_ID_H

#include "posix/vthread.h"
#include "posix/wrapper.h"

struct vthread *vthread_find_by_tid(pid_t tid);
pid_t vthread_get_tid(struct vthread *thread);
void vthread_release_tid(struct vthread *self);
void thread_ids_reset_after_fork(void);
WRAPPER pid_t wrap_gettid(void);

#endif
