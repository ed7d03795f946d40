// SPDX-License-Identifier: MIT
/* Makes an ioctl, and checks its result against Documentation/abi.rst. */
#include <kgo.h>
#include <linux/futex.h>
#include <stdcountof.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fuzz.h"
#include "process.h"
#include "tests/support/fault_injection.h"

#define LAST_ERRNO EHWPOISON

static const struct outcome {
	unsigned int command;
	long max_result;
	int errors[5];
} outcomes[] = {
	{ KGO_IOC_VERSION, KGO_ABI_VERSION, {} },
	{ KGO_IOC_CREATE, 0, { EBUSY, ENOMEM } },
	{ KGO_IOC_STOP, 0, {} },
	{ KGO_IOC_SET_PROCS, 0, { EINTR, ESHUTDOWN, ENOMEM } },
	{ KGO_IOC_JOIN, KGO_MAX_MS - 1, { EEXIST, ENOSPC, ESHUTDOWN, ENOMEM } },
	{ KGO_IOC_WAKE, 0, {} },
	{ KGO_IOC_ARM, 0, {} },
	{ KGO_IOC_KICK, 0, {} },
	{ KGO_IOC_STATS, 0, {} },
	{ KGO_IOC_COMPACT, 0, { EINTR } },
	{ KGO_IOC_RECOMPACT, INT32_MAX, { EINTR } },
	{ KGO_IOC_ADD_UNWIND_RULE, 0, { EINTR, ENOMEM, EEXIST } },
	{ KGO_IOC_CLEAR_UNWIND_RULES, 0, { EINTR } },
	{ KGO_IOC_SWITCH, 0, {} },
	{ KGO_IOC_RESERVE_TIDS, FUTEX_TID_MASK, { EBUSY, ENOMEM } },
	{ KGO_IOC_IS_PRIVATE, 1, { EINTR } },
	{ KGO_IOC_POPULATE, 0, { EINTR, ENOMEM } },
	{ KGO_IOC_FIND_WORK, KGO_MAX_PROCS - 1, { ETIMEDOUT, EINTR, ESHUTDOWN } },
	{ KGO_IOC_ACQUIRE, 0, { EINTR, ESHUTDOWN } },
	{ KGO_IOC_YIELD, 0, { EINTR, ESHUTDOWN } },
	{ KGO_IOC_WITHDRAW, 0, {} },
	{ KGO_IOC_POLL, INT32_MAX, {} },
	{ KGO_IOC_UNPOLL, 0, {} },
	{ KGO_IOC_MANAGE, 0, { EBUSY, ESHUTDOWN } },
};

static thread_local int injector = -1;

/* A signal handler may call issue_ioctl() at any point in this function or in injection_end(). */
void injection_begin(void)
{
	int fd;

	if (!config.inject || injector >= 0 || !one_in(config.injection_interval))
		return;
	fd = inject_open();
	inject_arm(fd, random_log_uniform(1, one_in(4) ? 40 : 7));
	injector = fd;
}

void injection_end(void)
{
	int fd = kgo_xchg(injector, -1);

	if (fd < 0)
		return;
	inject_disarm(fd);
	close(fd);
}

static bool is_allowed_result(const struct outcome *outcome, long result)
{
	if (result >= 0)
		return result <= outcome->max_result;
	/* KGO_IOC_POLL returns the error of a read, which may be any errno. */
	if (outcome->command == KGO_IOC_POLL)
		return -result <= LAST_ERRNO;
	for (const int *error = outcome->errors; *error; error++) {
		if (result == -*error)
			return true;
	}
	return result == -EINVAL || result == -EFAULT || result == -ENXIO || result == -EPERM ||
	       result == -ESRCH;
}

static bool is_documented(unsigned int command, long result)
{
	for (size_t i = 0; i < countof(outcomes); i++) {
		if (outcomes[i].command == command)
			return is_allowed_result(&outcomes[i], result);
	}
	return result == -ENOTTY;
}

long issue_ioctl_on(int fd, unsigned int command, unsigned long arg)
{
	long result;

	injection_begin();
	result = syscall(SYS_ioctl, fd, command, arg);
	if (result < 0)
		result = -errno;
	injection_end();
	if (result != -EBADF && !is_documented(command, result))
		report_failure("ioctl %#x with argument %#lx returned %ld\n", command, arg, result);
	return result;
}

long issue_ioctl(unsigned int command, unsigned long arg)
{
	return issue_ioctl_on(DEVICE_FD, command, arg);
}
