/* SPDX-License-Identifier: GPL-2.0 */
/* Core dumps that contain only the used pages of stack arenas. */
#ifndef _KGO_MM_CORE_DUMP_H
#define _KGO_MM_CORE_DUMP_H

#ifdef CONFIG_ELF_CORE
void kgo_core_dump_attach(void);
#else
static inline void kgo_core_dump_attach(void)
{
}
#endif

#endif
