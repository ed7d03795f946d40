/* SPDX-License-Identifier: GPL-2.0 */
/* The probes that report changes of an M's signal mask and protection keys to the library. */
#ifndef _KGO_THREAD_PROBES_H
#define _KGO_THREAD_PROBES_H

#include "kmod/core/types.h"

void kgo_report_thread_change(enum kgo_thread_change change);
int kgo_thread_probes_init(void);
void kgo_thread_probes_exit(void);

#endif
