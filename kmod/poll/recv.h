/* SPDX-License-Identifier: GPL-2.0 */
/* Non-blocking receive on behalf of a G. */
#ifndef _KGO_POLL_RECV_H
#define _KGO_POLL_RECV_H

#include <linux/fs.h>

bool kgo_recv_is_supported(struct file *file);
bool kgo_recv_blocks_without_timeout(struct file *file);
int kgo_recv_nowait(struct file *file, void __user *buf, u32 len);

#endif
