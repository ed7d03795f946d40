/* SPDX-License-Identifier: GPL-2.0 */
/* Makes other CPUs release their references to new pages. */
#ifndef _KGO_MM_LRU_DRAIN_H
#define _KGO_MM_LRU_DRAIN_H

void kgo_lru_drain_init(void);
void kgo_lru_drain_exit(void);
void kgo_lru_request_drain(void);

#endif
