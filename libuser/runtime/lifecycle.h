/* SPDX-License-Identifier: MIT */
#ifndef KGO_RUNTIME_LIFECYCLE_H
#define KGO_RUNTIME_LIFECYCLE_H

void runtime_install_fork_handler(void);

#endif
