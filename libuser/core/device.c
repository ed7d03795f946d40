// SPDX-License-Identifier: MIT
/*
 * The file descriptor of /dev/kgo, through which the library calls the module. If the program
 * closes it, no task can be scheduled any more, so the first use that detects this aborts.
 */

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/device.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/sanitizer.h"
#include "base/syscall.h"
#include "core/message.h"
#include "core/runtime_state.h"

static const char device_path[] = "/dev/kgo";

/* Is -1 unless the file has a scheduler. */
static int device_fd = -1;
/* The result of device_open_early(), which has no scheduler. */
static int early_fd = -1;
/* Incremented after @device_fd is reset, and before the descriptor is closed. */
static uint32_t release_count;

static int call_ioctl(int fd, unsigned long request, unsigned long arg)
{
	return arch_syscall(SYS_ioctl, fd, request, arg, 0);
}

/* Returns 0 if @fd refers to a module with this library's ABI, or else a negative errno. */
static int check_version(int fd)
{
	int version = call_ioctl(fd, KGO_IOC_VERSION, 0);

	return version < 0 ? version : version == KGO_ABI_VERSION ? 0 : -EPROTO;
}

static bool is_denial(int err)
{
	return err == -EACCES || err == -EPERM;
}

/* Reports that the ioctl @request_name has failed with @err, and aborts the process. */
void device_abort(const char *request_name, int err)
{
	log_message("fatal error: %s on %s failed: %s%s", request_name, device_path,
		    strerrordesc_np(-err),
		    is_denial(err) ? "; a seccomp filter or a security module denies it" : "");
	abort();
}

/* Reports the cause of @err, the result of check_version(@fd), and aborts the process. */
[[noreturn, gnu::cold]] static void abort_on_lost_descriptor(int fd, int err)
{
	/* A file of another type may reject an unknown ioctl with almost any errno. */
	if (is_denial(err) || err == -ENOSYS)
		device_abort("ioctl()", err);
	log_message(
		"fatal error: the program has %s file descriptor %d, which the runtime needs for %s; call closefrom() or close_range() before kgo_start()",
		err == -EBADF ? "closed" : "closed and reused", fd, device_path);
	abort();
}

[[gnu::noinline]] static void device_check_descriptor(void)
{
	int err = check_version(device_fd);

	if (err)
		abort_on_lost_descriptor(device_fd, err);
}

/*
 * Returns the module's result for @request, which may be a negative errno. It aborts if the
 * descriptor no longer reaches the module, and does not change errno.
 */
int device_ioctl(unsigned long request, unsigned long arg)
{
	int result = call_ioctl(device_fd, request, arg);

	/* These are routine results of KGO_IOC_POLL, which must not cost a second system call. */
	if (result < 0 && unlikely(result != -EINPROGRESS && result != -EAGAIN))
		device_check_descriptor();
	return result;
}

int device_get_fd(void)
{
	return device_fd;
}

/*
 * Wakes the manager, if there is one. It may race with device_close(), or run in a forked child
 * before device_release_fd(), where the module refuses the kick.
 */
void device_kick_from_signal_handler(void)
{
	uint32_t old_release_count = kgo_load_acquire(release_count);
	int fd = kgo_load_acquire(device_fd), err;

	if (fd < 0 || !call_ioctl(fd, KGO_IOC_KICK, 0))
		return;
	err = check_version(fd);
	arch_fence();
	if (err && kgo_load(release_count) == old_release_count)
		abort_on_lost_descriptor(fd, err);
}

/*
 * Maps @size bytes at @offset of the device, and stores their address in *@address, which on entry
 * is the address argument of mmap(). Returns 0 or a negative errno.
 */
int device_map(void **address, size_t size, int flags, uint64_t offset)
{
	long result;

	/* Otherwise this could map, and later overwrite, a file that has reused the number. */
	device_check_descriptor();
	/* ThreadSanitizer would record the mmap() as a write to the whole range by the caller. */
	race_ignore_accesses(true);
	result = call_libc(mmap(*address, size, PROT_READ | PROT_WRITE, flags, device_fd, offset));
	race_ignore_accesses(false);
	if (result < 0)
		return result;
	*address = (void *)result;
	return 0;
}

/* Calls set_last_error() with the cause of @err, an error of device_ioctl() or device_map(). */
int device_set_error(int err, const char *out_of_memory_message)
{
	if (is_denial(err))
		return set_last_error(
			err,
			"a security module, such as SELinux or Landlock, or a seccomp filter denies ioctl() or mmap() on /dev/kgo: allow both in its policy");
	if (err == -EAGAIN)
		return set_last_error(
			err,
			"cannot map /dev/kgo: after mlockall(MCL_FUTURE), the mapping would exceed RLIMIT_MEMLOCK");
	return set_last_error(err, err == -ENOMEM ? out_of_memory_message : nullptr);
}

static int set_open_error(int err)
{
	if (err == -ENOENT || err == -ENODEV || err == -ENXIO)
		return set_last_error(
			-ENODEV,
			"cannot open /dev/kgo: the kgo module is not loaded, or this container lacks the device; run `sudo modprobe kgo`, pass the device in, or run this program with kgo-vm");
	if (err == -EPERM)
		return set_last_error(
			-EACCES,
			"no permission to open /dev/kgo: the device cgroup or a seccomp filter denies it; allow the device for this container or service");
	/* faccessat() checks the file's mode, but not nodev, AppArmor or Landlock. */
	if (err == -EACCES && !faccessat(AT_FDCWD, device_path, R_OK | W_OK, AT_EACCESS))
		return set_last_error(
			err,
			"no permission to open /dev/kgo, although its mode allows it: a security module denies it, or its file system is mounted with nodev");
	if (err == -EACCES)
		return set_last_error(
			err,
			"no permission to open /dev/kgo: join the kgo group with `sudo usermod -aG kgo $USER` and log in again, or run this program with kgo-vm");
	return set_last_error(err, nullptr);
}

static int set_create_error(int err)
{
	if (err == -EPROTO)
		return set_last_error(
			err,
			"the loaded kgo module and this libkgo have different ABI versions: rebuild both from one release, then reload the module");
	if (err == -ENOTTY)
		return set_last_error(
			-ENODEV,
			"/dev/kgo is another file than the kgo module's device: remove it, then reload the module or pass the device in");
	if (err == -EBUSY)
		return set_last_error(
			err,
			"kgo_start: another copy of libkgo in this process already has a runtime");
	return device_set_error(err, "kgo_start: out of memory for the scheduler");
}

static int open_device_file(void)
{
	return fd_move_above_stdio(call_libc(open(device_path, O_RDWR | O_CLOEXEC)));
}

/* Opens the device for a later device_open(), by which time the process may lack the permission. */
void device_open_early(void)
{
	if (early_fd < 0 || check_version(early_fd))
		early_fd = open_device_file();
}

/* A file has one scheduler, so a new one is preferable to one that a forked child may share. */
static int take_device_file(void)
{
	int fd = open_device_file(), spare_fd = kgo_xchg(early_fd, -1);

	/* The program may have closed it, and reused the number. */
	if (spare_fd < 0 || check_version(spare_fd))
		return fd;
	if (fd < 0)
		return spare_fd;
	close(spare_fd);
	return fd;
}

/*
 * Opens the device, creates a scheduler from runtime.config, and maps runtime.shared. The module
 * sends KGO_PREEMPT_SIGNAL only while @preempt_handler is installed. Returns 0 or a negative errno.
 */
int device_open(signal_action_fn *preempt_handler)
{
	struct kgo_create create = {
		.procs = runtime.config.procs,
		.slice_ns = runtime.config.slice,
		.handler = (uintptr_t)preempt_handler,
	};
	int fd = take_device_file(), err;
	void *shared = nullptr;

	if (fd < 0)
		return set_open_error(fd);
	err = check_version(fd) ?: call_ioctl(fd, KGO_IOC_CREATE, (uintptr_t)&create);
	if (err) {
		close(fd);
		return set_create_error(err);
	}
	kgo_store_release(device_fd, fd);
	err = device_map(&shared, KGO_OFF_GS, MAP_SHARED, KGO_OFF_SHARED);
	if (err) {
		device_close();
		return device_set_error(err, "kgo_start: out of address space for the run queues");
	}
	runtime.shared = shared;
	return 0;
}

/* Closes the descriptor without stopping the scheduler, which in a forked child is the parent's. */
void device_release_fd(void)
{
	int fd = kgo_xchg(device_fd, -1);

	__atomic_fetch_add(&release_count, 1, __ATOMIC_SEQ_CST);
	/* The program may have reused the number for a file that its child needs. */
	if (fd >= 0 && !check_version(fd))
		close(fd);
	runtime.shared = nullptr;
}

void device_close(void)
{
	device_command(KGO_IOC_STOP, 0);
	if (runtime.shared)
		munmap(runtime.shared, KGO_OFF_GS);
	device_release_fd();
}
