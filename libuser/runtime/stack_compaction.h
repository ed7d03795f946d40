/* SPDX-License-Identifier: MIT */
#ifndef KGO_RUNTIME_STACK_COMPACTION_H
#define KGO_RUNTIME_STACK_COMPACTION_H

#include "base/compiler.h"

void stack_compaction_init(void);
void stack_compaction_prepare_wait(struct kgo_manage *request, kgo_time now);
void stack_compaction_step(uint32_t events, kgo_time now);
void stack_compaction_finish(void);

#endif
