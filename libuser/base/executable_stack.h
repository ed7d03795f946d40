/* SPDX-License-Identifier: MIT */
#ifndef KGO_BASE_EXECUTABLE_STACK_H
#define KGO_BASE_EXECUTABLE_STACK_H

bool executable_stack_is_requested(void);

#endif
