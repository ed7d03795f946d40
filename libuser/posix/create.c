// SPDX-License-Identifier: MIT
/* The life cycle of a virtual thread, from pthread_create() to its exit. */

/* Select the declarations for the setjmp() form of pthread_cleanup_push(). */
#undef __EXCEPTIONS

#include <dlfcn.h>
#include <netdb.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "posix/create.h"
#include "base/spinlock.h"
#include "core/critical_section.h"
#include "core/message.h"
#include "core/thread_state.h"
#include "sched/run_queue.h"
#include "task/spawn.h"
#include "posix/binding.h"
#include "posix/join.h"
#include "posix/keys.h"
#include "posix/process_exit.h"
#include "posix/request.h"
#include "posix/signal_mask.h"
#include "posix/sleep.h"
#include "posix/startup.h"
#include "posix/thread_id.h"

/* What a virtual thread takes from a pthread_attr_t. */
struct thread_options {
	size_t stack_size;
	bool is_detached;
	bool has_signal_mask;
	uint64_t signal_mask;
};

static bool has_default_attributes;

static void vthread_begin(struct vthread *self)
{
	struct machine *m = sched_enter();
	bool is_cancelled;

	current_vthread = self;
	/* From here on, only diagnostics read this. */
	kgo_store(m->task->g->shared.function, (uintptr_t)self->function);
	arch_set_fp_mode(self->fp_mode);
	thread_state_restore_protection_keys(self->key_rights);
	spin_lock(&self->lock);
	self->task = m->task;
	self->native = pthread_self();
	self->run_state = RUN_RUNNING;
	/* Without memory for a TCB, the task has its worker's. */
	self->is_pinned |= !tcb_owner;
	is_cancelled = self->is_cancelled;
	if (unlikely(self->is_named))
		vthread_publish_name(self);
	spin_unlock(&self->lock);
	sched_exit_as_task(m);
	if (unlikely(is_cancelled))
		pthread_cancel(self->native);
	if (unlikely(self->is_pinned))
		bind_caller();
	if (unlikely(kgo_load(self->requests)))
		vthread_handle_requests(self);
}

/* pthread_exit() and a cancellation unwind the stack, and then jump to this frame. */
[[gnu::noinline]] static void vthread_call_function(struct vthread *self)
{
	__pthread_unwind_buf_t buffer;
	void *arg = self->value;

	self->value = PTHREAD_CANCELED;
	if (!__sigsetjmp_cancel(buffer.__cancel_jmp_buf, 0)) {
		__pthread_register_cancel(&buffer);
		if (unlikely(self->has_new_mask) && (get_pending_signals() & ~self->signal_mask))
			bind_caller();
		self->value = self->function(arg);
	}
	__pthread_unregister_cancel(&buffer);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
	self->handler_frame = nullptr;
	/* A cancellation may have left libc's handler, whose return would restore the worker's state. */
	if (unlikely(self->value == PTHREAD_CANCELED))
		bind_caller();
}

/* Stops all signals and requests. A worker that keeps some state of the thread exits with it. */
static void vthread_mark_exited(struct vthread *self)
{
	bool is_marked = false;

	for (unsigned int attempt_count = 0; !is_marked;) {
		struct section section;

		if (unlikely(self->bound_tid))
			vthread_try_unbind(self);
		section = section_enter();
		spin_lock(&self->lock);
		/* A signal of the process that was routed here must not stay pending. */
		is_marked = !self->accessor_count && !(self->requests & REQUEST_BIND);
		if (is_marked) {
			if (self->task && (self->is_pinned || self->bound_tid))
				self->task->thread_locks.by_program = PERMANENT_THREAD_LOCK;
			self->run_state = RUN_EXITED;
			self->bound_tid = 0;
			self->requests = 0;
			current_vthread = nullptr;
		}
		spin_unlock(&self->lock);
		if (is_marked) {
			vthread_release_tid(self);
			/* The exiting worker keeps all signals blocked. */
			section.old_mask = BLOCKABLE_SIGNALS;
		}
		section_exit(section);
		if (!is_marked)
			sleep_before_retry(&attempt_count);
	}
}

static void vthread_main(void *arg)
{
	struct vthread *self = arg;

	vthread_begin(self);
	vthread_call_function(self);
	run_thread_destructors();
	/* Handlers of exit() run in the last thread, and under its signal mask. */
	process_remove_thread();
	vthread_mark_exited(self);
	vthread_report_exit(self);
	/* In a forked child, the caller is a kernel thread. */
	if (unlikely(!get_current_m())) {
		kgo_store(main_thread_mask, ~0ULL);
		arch_syscall(SYS_exit, 0, 0, 0, 0);
	}
	if (likely(tcb_owner) && !tcb_owner->thread_locks.by_program) {
		dlerror();
		h_errno = 0;
		tcb_reset();
	}
}

void wrap_pthread_exit(void *result)
{
	if (current_vthread)
		current_vthread->value = result;
	pthread_exit(result);
}

pthread_t wrap_pthread_self(void)
{
	return current_vthread ? (pthread_t)current_vthread : pthread_self();
}

static bool attr_has_affinity(const pthread_attr_t *attr)
{
	unsigned long cpus;

	/* Without one, libc reports every CPU that fits the buffer. */
	return pthread_attr_getaffinity_np(attr, sizeof(cpus), (cpu_set_t *)&cpus) || ~cpus;
}

/* Returns false if only a kernel thread can have the attributes @attr. */
static bool read_attributes(const pthread_attr_t *attr, struct thread_options *options)
{
	int detach_state, inheritance, policy;
	size_t guard_size, given_size;
	void *stack_bottom;
	sigset_t mask;

	pthread_attr_getdetachstate(attr, &detach_state);
	pthread_attr_getstacksize(attr, &options->stack_size);
	options->is_detached = detach_state == PTHREAD_CREATE_DETACHED;
	options->has_signal_mask = !pthread_attr_getsigmask_np(attr, &mask);
	options->signal_mask = sigset_to_bits(&mask) & BLOCKABLE_SIGNALS;

	pthread_attr_getstack(attr, &stack_bottom, &given_size);
	pthread_attr_getguardsize(attr, &guard_size);
	pthread_attr_getinheritsched(attr, &inheritance);
	pthread_attr_getschedpolicy(attr, &policy);
	return !((uintptr_t)stack_bottom + given_size) && options->stack_size <= MAX_STACK_SIZE &&
	       guard_size <= KGO_STACK_GUARD && !attr_has_affinity(attr) &&
	       (inheritance == PTHREAD_INHERIT_SCHED || policy == SCHED_OTHER);
}

/* Returns the argument for g_allocate(). Stacks of the default size are reused most often. */
static size_t get_task_stack_size(size_t requested_size)
{
	return requested_size == libc_default_stack_size ||
			       requested_size <= runtime.config.stack_size ?
		       0 :
		       requested_size;
}

/* Initializes all but the first part of @thread, whose lock a stale handle may still reach. */
static void vthread_init(struct vthread *thread, const struct vthread *model)
{
	constexpr size_t start = offsetof(struct vthread, run_state);

	spin_lock(&thread->lock);
	thread->magic = &vthread_pool;
	memcpy((char *)thread + start, (const char *)model + start, sizeof(*thread) - start);
	spin_unlock(&thread->lock);
}

static int vthread_create(pthread_t *handle, const struct thread_options *options,
			  struct spawn_args args)
{
	struct vthread *creator = get_self(), *thread;
	struct vthread model = {
		.run_state = RUN_WAITING,
		.fork_generation = vthread_fork_generation,
		.join_state = options->is_detached ? JOIN_DETACHED : JOIN_JOINABLE,
		.signal_stack.ss_flags = SS_DISABLE,
		.is_named = creator->is_named,
		.has_new_mask = options->has_signal_mask,
		.fp_mode = arch_get_fp_mode(),
		.key_rights = thread_state_get_protection_keys(),
		.function = (void *(*)(void *))args.function,
		.value = args.arg,
	};
	struct section section = section_enter();
	int index = -ENOMEM;

	model.signal_mask = options->has_signal_mask ? options->signal_mask :
			    section.blocks_signals   ? section.old_mask & BLOCKABLE_SIGNALS :
						       creator->signal_mask;
	record_accepted_signals(model.signal_mask);
	if (vthread_is_virtual(creator))
		memcpy(model.name, creator->name, sizeof(model.name));
	else
		arch_syscall(SYS_prctl, PR_GET_NAME, (long)model.name, 0, 0);
	thread = pool_get(&vthread_pool);
	if (likely(thread)) {
		args.function = (uintptr_t)vthread_main;
		args.arg = thread;
		index = g_allocate(section.m, args, get_task_stack_size(options->stack_size));
		if (unlikely(index < 0))
			pool_put(&vthread_pool, thread);
	}
	if (likely(index >= 0)) {
		vthread_init(thread, &model);
		*handle = (pthread_t)thread;
		process_add_thread();
		g_start(section.m, index, KGO_KIND_BACKLOG, nullptr, nullptr);
		wake_idle_p(section.m);
	}
	section_exit(section);
	return index < 0 ? EAGAIN : 0;
}

static void *kernel_thread_main(void *arg)
{
	struct spawn_args args = *(struct spawn_args *)arg;

	free(arg);
	process_watch_kernel_thread();
	embedded_vthread.has_own_kernel_state = true;
	return ((void *(*)(void *))args.function)(args.arg);
}

static int kernel_thread_create(pthread_t *handle, const pthread_attr_t *attr,
				struct spawn_args args)
{
	struct spawn_args *copy = malloc(sizeof(*copy));
	int err;

	if (!copy)
		return EAGAIN;
	*copy = args;
	process_add_thread();
	bind_caller();
	err = pthread_create(handle, attr, kernel_thread_main, copy);
	if (err) {
		free(copy);
		process_remove_thread();
	}
	return err;
}

static void report_inherited_state(void)
{
	static bool is_reported;

	if (!kgo_xchg(is_reported, true))
		log_message(
			"some threads of %s are kernel threads and not tasks: they inherit the affinity, policy or credentials of their creator",
			program_invocation_short_name);
}

WRAPPER int wrap_pthread_setattr_default_np(const pthread_attr_t *attr)
{
	kgo_store(has_default_attributes, true);
	return pthread_setattr_default_np(attr);
}

static int create_with_default_attributes(pthread_t *handle, struct spawn_args args)
{
	pthread_attr_t attr;
	int err = pthread_getattr_default_np(&attr);

	if (err)
		return EAGAIN;
	err = wrap_pthread_create(handle, &attr, (void *(*)(void *))args.function, args.arg);
	pthread_attr_destroy(&attr);
	return err;
}

int wrap_pthread_create(pthread_t *handle, const pthread_attr_t *attr, void *(*function)(void *arg),
			void *arg)
{
	bool inherits_state = get_self()->has_own_kernel_state;
	struct spawn_args args = SPAWN_ARGS(function, arg);
	struct thread_options options = {};

	if (!threads_are_tasks())
		return pthread_create(handle, attr, function, arg);
	if (!attr && unlikely(kgo_load(has_default_attributes)))
		return create_with_default_attributes(handle, args);
	if (unlikely(inherits_state) && runtime_is_running())
		report_inherited_state();
	if (inherits_state || (attr && !read_attributes(attr, &options)) ||
	    !start_runtime_for_threads())
		return kernel_thread_create(handle, attr, args);
	return vthread_create(handle, &options, args);
}
