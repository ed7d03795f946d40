/* SPDX-License-Identifier: MIT */
#ifndef KGO_CORE_EXTERNAL_THREAD_H
#define KGO_CORE_EXTERNAL_THREAD_H

#include "core/m.h"

extern struct machine external_m;

struct machine *external_m_lock(void);
void external_m_unlock(void);
bool external_m_is_held(void);
void external_m_reset_after_fork(void);

#endif
