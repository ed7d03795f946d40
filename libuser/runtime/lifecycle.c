// SPDX-License-Identifier: MIT
/* Creation and destruction of the runtime, and its reset in a forked child. */

#include <pthread.h>
#include <string.h>

#include "runtime/lifecycle.h"
#include "base/cgroup.h"
#include "base/config.h"
#include "base/error.h"
#include "base/sanitizer.h"
#include "base/syscall.h"
#include "base/tcb_layout.h"
#include "core/cancellation.h"
#include "core/device.h"
#include "core/external_thread.h"
#include "core/fiber_list.h"
#include "core/g_pool.h"
#include "core/g_table.h"
#include "core/runtime_state.h"
#include "core/sanitizer_fiber.h"
#include "core/stack.h"
#include "sched/procs.h"
#include "task/deferred_spawn.h"
#include "task/spawn.h"
#include "task/task_main.h"
#include "io/fd_table.h"
#include "io/resolver.h"
#include "runtime/manager.h"
#include "runtime/signal_channel.h"
#include "runtime/signal_handlers.h"
#include "runtime/task_tls.h"
#include "runtime/thread_pool.h"

/* Sets runtime.state to @to if it equals @from, and returns whether it did. */
static bool runtime_change_state(enum runtime_state from, enum runtime_state to)
{
	bool changed;

	external_m_lock();
	changed = runtime.state == from;
	if (changed)
		kgo_store_release(runtime.state, to);
	/* Pairs with the fence in worker_report_ended_tasks(). */
	arch_fence();
	if (changed && to == RUNTIME_RUNNING) {
		procs_adopt_timers();
		/* Make the manager apply any signal subscriptions that changed during start-up. */
		device_command(KGO_IOC_KICK, 0);
	}
	external_m_unlock();
	return changed;
}

/*
 * A forked child has none of the runtime's threads or shared mappings. The stacks stay mapped,
 * because the child may be running on one.
 */
static void runtime_reset_after_fork(void)
{
	current_m = nullptr;
	runtime_pin_reset_after_fork();
	external_m_reset_after_fork();
	device_release_fd();
	cgroup_close_quotas();
	signal_channels_reset_after_fork();
	signal_handlers_restore();
	deferred_spawns_reset_after_fork();
	procs_reset_after_fork();
	fiber_list_reset_after_fork();
	fd_table_reset_after_fork();
	resolver_reset_after_fork();
	runtime.state = RUNTIME_STOPPED;
	if (runtime.extension)
		runtime.extension->reset_after_fork();
}

[[gnu::constructor]] void runtime_install_fork_handler(void)
{
	static bool is_installed;

	if (!kgo_xchg(is_installed, true))
		pthread_atfork(nullptr, nullptr, runtime_reset_after_fork);
}

/* Frees the resources of the runtime, whose threads must all have exited. */
static void runtime_destroy(void)
{
	signal_handlers_restore();
	if (sanitizer_is_active())
		fibers_destroy_all();
	task_tls_stop();
	stacks_unmap();
	g_table_unmap();
	external_m_lock();
	procs_free();
	external_m_unlock();
	device_close();
}

static int runtime_start_threads(void)
{
	const struct runtime_extension *extension = runtime.extension;
	int err = extension ? extension->start() : 0;

	if (err)
		return thread_set_start_error(err);
	err = manager_start();
	if (err && extension)
		extension->stop();
	return err;
}

static int runtime_create(const struct kgo_config *config)
{
	int err = config_resolve(&runtime.config, config, &runtime.procs_is_default);
	bool has_tcbs;

	if (!err)
		err = config_get_summary_period(&runtime.summary_period) ?:
			      device_open(handle_preemption);
	if (err)
		return err;
	err = task_tls_start();
	if (err) {
		device_close();
		return err;
	}
	has_tcbs = runtime.tls_mode == TLS_TCB_PER_TASK;
	runtime.task_entry = has_tcbs ? task_main_first_use : task_main;
	runtime.generation++;
	runtime.fp_mode = arch_get_fp_mode();
	memset(external_m.p->caches, 0, sizeof(external_m.p->caches));
	g_table_init();
	stacks_init(has_tcbs ? tcb_layout.size + tcb_layout.alignment : 0);
	g_pools_init();
	signal_handlers_install();
	err = procs_init() ?: runtime_start_threads();
	if (err)
		runtime_destroy();
	return err;
}

int kgo_start(const struct kgo_config *config)
{
	DISABLE_CANCELLATION;
	PRESERVE_ERRNO;
	int err;

	if (get_current_m() || !runtime_change_state(RUNTIME_STOPPED, RUNTIME_IN_TRANSITION))
		return set_last_error(
			-EBUSY,
			"kgo_start: this process already has a runtime; call kgo_finish first");
	err = runtime_create(config);
	if (err)
		cgroup_close_quotas();
	runtime_change_state(RUNTIME_IN_TRANSITION, err ? RUNTIME_STOPPED : RUNTIME_RUNNING);
	return err;
}

int kgo_finish(void)
{
	DISABLE_CANCELLATION;
	PRESERVE_ERRNO;
	int err;

	if (get_current_m())
		return set_last_error(
			-EINVAL, "kgo_finish: called from a task, which would wait for itself");
	if (!runtime_change_state(RUNTIME_RUNNING, RUNTIME_FINISHING))
		return set_last_error(
			-EINVAL,
			"kgo_finish: no runtime is running, or another thread is finishing it");
	device_command(KGO_IOC_KICK, 0);
	err = manager_join();
	if (runtime.extension)
		runtime.extension->stop();

	runtime_wait_until_unpinned();
	if (err)
		set_last_error(
			err,
			"kgo_finish: deadlock: nothing could wake the remaining tasks, which are listed on stderr");
	runtime_destroy();
	cgroup_close_quotas();
	runtime_change_state(RUNTIME_IN_TRANSITION, RUNTIME_STOPPED);
	return err;
}

int kgo_run(const struct kgo_config *config, kgo_fn *fn, void *arg)
{
	int err = kgo_start(config), finish_err;

	if (err)
		return err;
	err = spawn_with_defaults(SPAWN_ARGS(fn, arg));
	finish_err = kgo_finish();
	return err ?: finish_err;
}
