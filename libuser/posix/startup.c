// SPDX-License-Identifier: MIT
/*
 * Attaches libkgo-posix to each runtime, and under `kgo run` starts one. That happens at the first
 * pthread_create(), since a daemon forks before it, and again in each child that creates a thread.
 */

#include <gnu/libc-version.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "posix/startup.h"
#include "core/device.h"
#include "core/log.h"
#include "core/runtime_state.h"
#include "runtime/lifecycle.h"
#include "posix/binding.h"
#include "posix/cond.h"
#include "posix/futex_table.h"
#include "posix/monitor.h"
#include "posix/once.h"
#include "posix/process_exit.h"
#include "posix/signal_action.h"
#include "posix/signal_mask.h"
#include "posix/thread_id.h"

/* Job control and profiling depend on the mask of the thread that runs, not only of the receiver. */
constexpr uint64_t INHERITED_SIGNALS =
	SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM);

size_t libc_default_stack_size;

static pthread_once_t start_once;
static bool is_started;

static void reset_after_fork(void);

static const struct runtime_extension linked_extension = {
	.start = monitor_start,
	.stop = monitor_stop,
	.reset_after_fork = reset_after_fork,
};

static const struct runtime_extension threads_extension = {
	.start = monitor_start,
	.stop = monitor_stop,
	.reset_after_fork = reset_after_fork,
	.handle_signal = signal_handle_shared_with_preemption,
};

/* The program may clear its environment later. */
bool threads_are_tasks(void)
{
	static enum {
		UNKNOWN,
		DISABLED,
		ENABLED
	} setting;

	if (unlikely(kgo_load(setting) == UNKNOWN)) {
		const char *value = secure_getenv("KGO_THREADS_AS_TASKS");

		kgo_store(setting, value && !strcmp(value, "1") ? ENABLED : DISABLED);
	}
	return kgo_load(setting) == ENABLED;
}

/* A virtual thread forks while it is bound, so that the child has its signal mask. */
static void prepare_fork(void)
{
	get_self()->fork_depth++;
	bind_caller();
}

static void finish_fork(void)
{
	get_self()->fork_depth--;
}

/* The caller is now the main thread. If it was a virtual thread, it keeps its handle. */
static void reset_after_fork(void)
{
	struct vthread *self = get_self();

	tcb_owner = nullptr;
	self->lock = (struct kgo__lock){};
	self->requests = 0;
	self->newest_signal = nullptr;
	self->forking_pid = 0;
	self->is_main_thread = true;
	if (vthread_is_virtual(self)) {
		self->is_pinned = true;
		self->bound_tid = getpid();
		self->tid = 0;
		self->accessor_count = 0;
		self->task = nullptr;
		/* Its joiner is in the parent. */
		kgo_cas(self->join_state, JOIN_AWAITED, JOIN_JOINABLE);
	}
	vthreads_reset_after_fork();
	cond_reset_after_fork();
	once_reset_after_fork();
	pool_reset_after_fork(&signal_pool);
	thread_ids_reset_after_fork();
	process_exit_reset_after_fork();
	if (runtime.extension == &threads_extension)
		signal_actions_give_back();
	runtime.extension = &linked_extension;
	kgo_store(main_thread_mask, change_kernel_mask(SIG_BLOCK, 0));
	start_once = PTHREAD_ONCE_INIT;
	is_started = false;
}

/* libc declares this only for its own pthread_atfork(), which each program links statically. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *dso);

static void install_fork_handlers(void)
{
	static bool is_installed;

	if (kgo_xchg(is_installed, true))
		return;
	runtime_install_fork_handler();
	pthread_atfork(prepare_fork, finish_fork, finish_fork);
}

/* A library's constructor may run first, but its handlers must not find the parent's runtime. */
WRAPPER int wrap___register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
				   void *dso)
{
	install_fork_handlers();
	return __register_atfork(prepare, parent, child, dso);
}

[[gnu::constructor]] static void posix_init(void)
{
	/* Earlier, dlsym(RTLD_NEXT) returns the oldest version of a function. */
	if (strverscmp(gnu_get_libc_version(), "2.36") < 0)
		panic("libkgo-posix needs glibc 2.36 or newer, but this is %s",
		      gnu_get_libc_version());
	threads_are_tasks();
	if (!runtime.extension)
		runtime.extension = &linked_extension;
	if (gettid() == getpid()) {
		embedded_vthread.is_main_thread = true;
		kgo_store(main_thread_mask, change_kernel_mask(SIG_BLOCK, 0));
		if (threads_are_tasks())
			process_watch_kernel_thread();
	}
	install_fork_handlers();
}

/* Called before the process gives up a privilege or its root directory, as a daemon does. */
void prepare_for_confinement(void)
{
	if (threads_are_tasks() && !caller_is_vfork_child() &&
	    kgo_load(runtime.state) == RUNTIME_STOPPED)
		device_open_early();
}

static size_t get_default_stack_size(void)
{
	pthread_attr_t attr;
	size_t size;

	pthread_attr_init(&attr);
	pthread_attr_getstacksize(&attr, &size);
	pthread_attr_destroy(&attr);
	return size;
}

/* Returns NULL, or the reason why threads cannot be tasks. */
static const char *try_start(void)
{
	struct kgo_config config = {};
	uint64_t old_mask;
	int err;

	if (kgo_load(runtime.state) != RUNTIME_STOPPED)
		return "the program has started a runtime itself";
	if (sched_getscheduler(0) == SCHED_FIFO || sched_getscheduler(0) == SCHED_RR)
		return "they inherit a real-time scheduling policy";
	libc_default_stack_size = get_default_stack_size();
	if (!secure_getenv("KGO_STACK_SIZE"))
		config.stack_size = min(libc_default_stack_size, MAX_STACK_SIZE);
	config.max_threads = secure_getenv("KGO_MAX_THREADS") ? 0 : MAX_THREADS;
	runtime.extension = &threads_extension;
	signal_actions_take_over();
	/* The workers inherit this mask. */
	old_mask = change_kernel_mask(SIG_BLOCK, BLOCKABLE_SIGNALS & ~INHERITED_SIGNALS);
	change_kernel_mask(SIG_UNBLOCK, FAULT_SIGNALS | WRITE_ERROR_SIGNALS | KICK_SIGNALS |
						SIGNAL_BIT(SIGABRT));
	err = kgo_start(&config);
	change_kernel_mask(SIG_SETMASK, old_mask);
	if (!err && runtime.tls_mode == TLS_TCB_PER_TASK)
		return nullptr;
	if (!err)
		kgo_finish();
	signal_actions_give_back();
	runtime.extension = &linked_extension;
	return err ? kgo_strerror(err) : runtime.tls_obstacle;
}

static void start(void)
{
	const char *obstacle = try_start();

	if (obstacle)
		log_message("the threads of %s are kernel threads and not tasks: %s",
			    program_invocation_short_name, obstacle);
	kgo_store_release(is_started, !obstacle);
}

/* Returns false, after a message on stderr, if this process cannot have virtual threads. */
bool start_runtime_for_threads(void)
{
	if (unlikely(!kgo_load_acquire(is_started)))
		wrap_pthread_once(&start_once, start);
	return is_started;
}
