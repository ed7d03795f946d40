/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_BINDING_H
#define KGO_POSIX_BINDING_H

#include "posix/vthread.h"

/*
 * The signals that make a running virtual thread bind. They interrupt a system call as a handler with
 * and without SA_RESTART does.
 */
constexpr int KICK_WITH_RESTART = KGO_PREEMPT_SIGNAL;
constexpr int KICK_WITHOUT_RESTART = SIGSTKFLT;
constexpr uint64_t KICK_SIGNALS = SIGNAL_BIT(KICK_WITH_RESTART) | SIGNAL_BIT(KICK_WITHOUT_RESTART);

extern struct pool signal_pool;

int send_to_kernel_thread(pid_t tid, int signo, int code, union sigval value);
void vthread_bind(struct vthread *self, ucontext_t *context);
bool vthread_try_unbind(struct vthread *self);
void bind_caller(void);

/* Whether the caller is a virtual thread whose signal mask Linux does not have. */
static inline bool caller_is_unbound(void)
{
	return current_vthread && !current_vthread->bound_tid;
}

#endif
