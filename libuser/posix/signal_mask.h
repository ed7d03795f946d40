/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_SIGNAL_MASK_H
#define KGO_POSIX_SIGNAL_MASK_H

#include "posix/signal_set.h"
#include "posix/wrapper.h"

/* What the main thread blocks, as far as the wrappers have seen. */
extern uint64_t main_thread_mask;
/* Includes each signal that any virtual thread has had unblocked. */
extern uint64_t accepted_signals;

void record_accepted_signals(uint64_t mask);
uint64_t change_signal_mask_bits(int how, uint64_t bits);
WRAPPER int wrap_pthread_sigmask(int how, const sigset_t *set, sigset_t *old_set);

#endif
