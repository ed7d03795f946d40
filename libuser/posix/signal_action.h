/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_SIGNAL_ACTION_H
#define KGO_POSIX_SIGNAL_ACTION_H

#include "posix/signal_set.h"

/* What a signal does to the thread that receives it. */
enum signal_effect {
	EFFECT_NONE,
	EFFECT_RESTARTS_CALLS,
	EFFECT_INTERRUPTS_CALLS,
};

enum signal_effect signal_get_effect(int signo);
void signal_send_kick(pid_t tid, enum signal_effect effect);
void signal_actions_take_over(void);
void signal_actions_give_back(void);
void signal_handle_shared_with_preemption(siginfo_t *info, ucontext_t *context);

#endif
