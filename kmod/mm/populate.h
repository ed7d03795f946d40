/* SPDX-License-Identifier: GPL-2.0 */
/* Allocates the first pages of several stacks in one system call. */
#ifndef _KGO_MM_POPULATE_H
#define _KGO_MM_POPULATE_H

#include "uapi/abi.h"

int kgo_populate_stacks(const struct kgo_populate __user *uargs);

#endif
