// SPDX-License-Identifier: MIT
/* Actions that create and terminate threads, schedulers and processes. */
#include <fcntl.h>
#include <kgo.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "tests/support/procfs.h"
#include "tests/support/units.h"

/* These limit forks and execs, and so the number of processes in a round. */
#define MAX_GENERATIONS 2
#define MAX_CHILDREN 4

void replace_scheduler(void)
{
	int fd = open(DEVICE, O_RDWR | (one_in(2) ? O_CLOEXEC : 0));

	issue_ioctl(KGO_IOC_STOP, 0);
	create_scheduler(fd);
	dup3(fd, DEVICE_FD, one_in(2) ? O_CLOEXEC : 0);
	close(fd);
	map_shared_memory();
}

static void read_shared_tables(void)
{
	kgo_load(shared->hints);
	kgo_load(kgo_g_lookup(nullptr, 1)->next);
}

bool is_scheduler_usable(void)
{
	return !issue_ioctl(KGO_IOC_SET_PROCS, config.procs) && try_action(read_shared_tables);
}

void check_inherited_device(void)
{
	unsigned int command = ONE_OF(KGO_IOC_STOP, KGO_IOC_JOIN, KGO_IOC_KICK, KGO_IOC_WAKE,
				      KGO_IOC_ARM, KGO_IOC_UNPOLL);

	if (issue_ioctl(command, 0) >= 0)
		report_failure("ioctl %#x succeeded on another process's scheduler\n", command);
}

static void stop_scheduler(void)
{
	issue_ioctl(KGO_IOC_STOP, maybe_mutate(0, 0));
}

static void close_device(void)
{
	close(DEVICE_FD);
}

/* Forks unless a limit is reached. Returns true in the child. */
static bool fork_within_bounds(void)
{
	static unsigned int children;

	if (generation >= MAX_GENERATIONS || children++ >= MAX_CHILDREN || fork())
		return false;
	generation++;
	self = nullptr;
	check_inherited_device();
	return true;
}

static void fork_child(void)
{
	uint64_t seed = random_bits();

	if (!fork_within_bounds())
		return;
	if (one_in(2))
		process_run(seed);
	for (int n = 0; n < 20; n++)
		try_action(run_any_action);
	_exit(0);
}

static void exec_again(void)
{
	if (generation < MAX_GENERATIONS)
		exec_self();
}

/*
 * Two children race to create a scheduler on one open file, and may then exec. The scheduler has no
 * M, whose exit would otherwise stop it at the exec.
 */
static void race_to_create(void)
{
	int fd = open(DEVICE, O_RDWR);

	for (int n = 0; n < 2; n++) {
		uint64_t seed = random_bits();

		if (!fork_within_bounds())
			continue;
		random_seed(seed);
		sleep_randomly(KGO_MS);
		create_scheduler(fd);
		if (one_in(2))
			exec_self();
		_exit(0);
	}
	close(fd);
}

/* Waits on a signalfd and exits, which frees the signalfd's wait queue with the signal handlers. */
static int run_shared_vm_child(void *)
{
	struct kgo_poll_request args = { .fd = open_signals(), .events = POLLIN };
	long slot = issue_ioctl(KGO_IOC_JOIN, 0);

	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
	signal(KGO_PREEMPT_SIGNAL, SIG_IGN);
	if (slot >= 0) {
		kgo_store(get_m(slot)->g, pick_g());
		issue_ioctl(KGO_IOC_POLL, (unsigned long)&args);
	}
	return 0;
}

/* The child is a separate process that shares this address space, and therefore the scheduler. */
static void clone_shared_vm_child(void)
{
	alignas(16) char stack[64 * KIB];

	clone(run_shared_vm_child, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD,
	      nullptr);
}

static void change_cpus(void)
{
	unsigned long mask = one_in(2) ? -1UL : random_bits();

	sched_setaffinity(0, sizeof(mask), (cpu_set_t *)&mask);
}

static void toggle_preempt_signal(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, KGO_PREEMPT_SIGNAL);
	pthread_sigmask(one_in(3) ? SIG_BLOCK : SIG_UNBLOCK, &set, nullptr);
}

/* Reaches each of the module's probes, in whichever state the thread is. */
static void trigger_probes(void)
{
	syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, one_in(2) ? pick_address() : nullptr, nullptr,
		random_boundary(NSIG / 8));
	syscall(SYS_pkey_free, syscall(SYS_pkey_alloc, 0, 0));
	raise(KGO_PREEMPT_SIGNAL);
}

static void end_process(void)
{
	if (one_in(3))
		_exit(0);
	raise(ONE_OF(SIGKILL, SIGABRT));
}

struct action lifecycle_actions[] = {
	{ end_thread, 20 },
	{ change_cpus, 20 },
	{ toggle_preempt_signal, 10 },
	{ trigger_probes, 10 },
	{ clone_shared_vm_child, 10 },
	{ fork_child, 4 },
	{ race_to_create, 4 },
	{ replace_scheduler, 2 },
	{ stop_scheduler, 1 },
	{ close_device, 1 },
	{ exec_again, 2 },
	{ end_process, 2 },
	{},
};
