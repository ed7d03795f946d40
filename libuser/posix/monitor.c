// SPDX-License-Identifier: MIT
/*
 * The monitor thread, which lives as long as a runtime. It reacts to three events that no task sees: a
 * signal that is pending for the process, a change of the time, and a wake that a signal handler has
 * deferred. It has its own descriptor table, so the program neither sees nor closes its descriptors.
 */

#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "posix/monitor.h"
#include "core/device.h"
#include "core/thread.h"
#include "posix/futex_table.h"
#include "posix/signal_mask.h"
#include "posix/signal_send.h"

static struct {
	struct thread thread;
	sem_t started;
	int start_error;
	bool is_stopping;
	int epoll_fd, signal_fd, clock_fd;
} monitor;

/* A read of the timer fails with ECANCELED once the time has been set. */
static int watch_clock(void)
{
	struct itimerspec never = { .it_value.tv_sec = LONG_MAX };

	return timerfd_settime(monitor.clock_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET,
			       &never, nullptr);
}

/* Edge-triggered, since the monitor leaves each signal pending. */
static int watch_descriptor(int fd)
{
	return epoll_ctl(monitor.epoll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN | EPOLLET, { .fd = fd } });
}

static int monitor_open_descriptors(void)
{
	unsigned int device_fd = device_get_fd();
	sigset_t all = {};

	sigset_set_bits(&all, CRITICAL_SECTION_MASK);
	change_kernel_mask(SIG_BLOCK, CRITICAL_SECTION_MASK);
	if (close_range(device_fd + 1, ~0U, CLOSE_RANGE_UNSHARE) ||
	    close_range(0, device_fd - 1, 0))
		return -errno;
	monitor.epoll_fd = epoll_create1(0);
	monitor.signal_fd = signalfd(-1, &all, 0);
	monitor.clock_fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK);
	if (monitor.epoll_fd < 0 || monitor.signal_fd < 0 || monitor.clock_fd < 0 ||
	    watch_clock() || watch_descriptor(monitor.signal_fd) ||
	    watch_descriptor(monitor.clock_fd))
		return -errno;
	return 0;
}

static void monitor_handle_signals(void)
{
	uint64_t pending = get_pending_signals(), own = SIGNAL_BIT(MONITOR_SIGNAL);

	if (pending & own) {
		arch_syscall(SYS_rt_sigtimedwait, (long)&own, 0, (long)&(struct timespec){},
			     sizeof(own));
		futex_run_deferred_wakes();
	}
	/* Linux prefers the main thread, and programs rely on that. */
	pending &= kgo_load(main_thread_mask) & kgo_load(accepted_signals) & ~own;
	for (; pending; pending &= pending - 1)
		route_process_signal(__builtin_ctzll(pending) + 1);
}

static void monitor_handle_clock(void)
{
	uint64_t expiry_count;

	if (read(monitor.clock_fd, &expiry_count, sizeof(expiry_count)) < 0 && errno == ECANCELED)
		futex_wake_all_tasks();
}

static void *monitor_main(void *)
{
	struct epoll_event event;

	pthread_setname_np(pthread_self(), "kgo-monitor");
	monitor.start_error = monitor_open_descriptors();
	kgo_store(futex_monitor_tid, gettid());
	sem_post(&monitor.started);
	while (!monitor.start_error && !kgo_load_acquire(monitor.is_stopping)) {
		if (epoll_wait(monitor.epoll_fd, &event, 1, -1) != 1)
			continue;
		if (event.data.fd == monitor.signal_fd)
			monitor_handle_signals();
		else
			monitor_handle_clock();
	}
	return nullptr;
}

pthread_t monitor_get_handle(void)
{
	return monitor.thread.id;
}

/* Returns 0 or a negative errno. */
int monitor_start(void)
{
	int err;

	monitor = (typeof(monitor)){};
	sem_init(&monitor.started, 0, 0);
	err = thread_create(&monitor.thread, monitor_main, nullptr);
	if (err)
		return err;
	while (sem_wait(&monitor.started))
		;
	if (monitor.start_error)
		thread_join(&monitor.thread);
	return monitor.start_error;
}

void monitor_stop(void)
{
	kgo_store_release(monitor.is_stopping, true);
	tgkill(getpid(), futex_monitor_tid, MONITOR_SIGNAL);
	thread_join(&monitor.thread);
}
