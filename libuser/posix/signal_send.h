/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_SIGNAL_SEND_H
#define KGO_POSIX_SIGNAL_SEND_H

#include "posix/vthread.h"
#include "posix/wrapper.h"

void route_process_signal(int signo);
WRAPPER int wrap_tgkill(pid_t pid, pid_t tid, int signo);

#endif
