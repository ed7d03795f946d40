/* SPDX-License-Identifier: MIT */
#ifndef KGO_RUNTIME_BACKTRACE_H
#define KGO_RUNTIME_BACKTRACE_H

void backtrace_init(void);
void backtrace_log_interrupted_frames(void);

#endif
