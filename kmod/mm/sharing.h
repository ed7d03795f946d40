/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KGO_MM_SHARING_H
#define _KGO_MM_SHARING_H

int kgo_address_is_private(unsigned long address);

#endif
