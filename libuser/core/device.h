/* SPDX-License-Identifier: MIT */
#ifndef KGO_CORE_DEVICE_H
#define KGO_CORE_DEVICE_H

#include <signal.h>

#include "base/compiler.h"

typedef void signal_action_fn(int signo, siginfo_t *info, void *context);

[[noreturn, gnu::cold]] void device_abort(const char *request_name, int err);
[[nodiscard]] int device_ioctl(unsigned long request, unsigned long arg);
int device_get_fd(void);
void device_kick_from_signal_handler(void);
[[nodiscard]] int device_map(void **address, size_t size, int flags, uint64_t offset);
[[gnu::cold]] int device_set_error(int err, const char *out_of_memory_message);
void device_open_early(void);
int device_open(signal_action_fn *preempt_handler);
void device_release_fd(void);
void device_close(void);

static inline void device_check_result(const char *request_name, int result, int allowed_err)
{
	if (unlikely(result < 0) && result != allowed_err)
		device_abort(request_name, result);
}

/* Calls device_ioctl(), and aborts the process if it fails. */
#define device_command(request, arg) device_check_result(#request, device_ioctl(request, arg), 0)

/* Like device_command(), for a @request to which @allowed_err is a harmless answer. */
#define device_command_allowing(request, arg, allowed_err) \
	device_check_result(#request, device_ioctl(request, arg), allowed_err)

#endif
