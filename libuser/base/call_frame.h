/* SPDX-License-Identifier: MIT */
#ifndef KGO_BASE_CALL_FRAME_H
#define KGO_BASE_CALL_FRAME_H

#include "base/compiler.h"

struct kgo_unwind_rule call_frame_find_rule(uintptr_t pc);

#endif
