/* SPDX-License-Identifier: MIT */
#ifndef KGO_RUNTIME_UNWIND_RULES_H
#define KGO_RUNTIME_UNWIND_RULES_H

#include <stdint.h>

void unwind_rules_init(void);
bool unwind_rules_add(uintptr_t pc);
bool unwind_rules_drop_stale(void);

#endif
