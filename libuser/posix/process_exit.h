/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_PROCESS_EXIT_H
#define KGO_POSIX_PROCESS_EXIT_H

void process_add_thread(void);
void process_remove_thread(void);
void process_watch_kernel_thread(void);
void process_exit_reset_after_fork(void);

#endif
