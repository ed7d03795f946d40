// SPDX-License-Identifier: MIT
/* The default number of Ps, which follows the affinity mask and the CPU quota. */
#include <fcntl.h>
#include <kgo.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/cgroups.h"
#include "tests/support/device_mappings.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"

static unsigned int get_effective_procs(unsigned int configured)
{
	unsigned int procs;

	start_runtime(configured);
	procs = kgo_procs();
	CHECK_OK(kgo_finish());
	return procs;
}

static void check_affinity(void *expected)
{
	cpu_set_t mask;

	change_thread();
	CHECK_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
	CHECK(CPU_EQUAL(&mask, (cpu_set_t *)expected));
}

TEST(the_default_follows_the_affinity_mask)
{
	cpu_set_t mask;

	unsetenv("KGO_PROCS");
	CHECK_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
	for (int cpu = 0; CPU_COUNT(&mask); cpu++) {
		CHECK_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
		CHECK_EQ(get_effective_procs(0), CPU_COUNT(&mask));
		run_with_procs(3, check_affinity, &mask);
		CPU_CLR(cpu, &mask);
	}
}

TEST(the_config_overrides_the_environment)
{
	setenv("KGO_PROCS", "7", 1);
	CHECK_EQ(get_effective_procs(0), 7);
	CHECK_EQ(get_effective_procs(3), 3);
}

#define CGROUPS "/sys/fs/cgroup"
#define OUTER CGROUPS "/kgo-test"
#define INNER OUTER "/inner"

static void check_quotas(const char *outer, const char *inner, int procs)
{
	write_file(OUTER "/cpu.max", outer);
	write_file(INNER "/cpu.max", inner);
	CHECK_EQ(get_effective_procs(0), MIN(procs, test_cpus()));
}

TEST(the_default_follows_the_cgroup_quota)
{
	unsetenv("KGO_PROCS");
	write_file(CGROUPS "/cgroup.subtree_control", "+cpu");
	CHECK(!mkdir(OUTER, 0755) || errno == EEXIST);
	write_file(OUTER "/cgroup.subtree_control", "+cpu");
	CHECK(!mkdir(INNER, 0755) || errno == EEXIST);
	write_file(INNER "/cgroup.procs", "0");

	check_quotas("max", "max", 1024);
	check_quotas("max", "50000 100000", 1);
	check_quotas("max", "100000 100000", 1);
	check_quotas("max", "150000 100000", 2);
	check_quotas("max", "6400000 100000", 64);
	check_quotas("150000 100000", "max", 2);
	check_quotas("50000 50000", "max", 1);
	check_quotas("100000 100000", "300000 100000", 1);

	setenv("KGO_PROCS", "3", 1);
	CHECK_EQ(get_effective_procs(0), 3);

	write_file(CGROUPS "/cgroup.procs", "0");
	WAIT_UNTIL(!rmdir(INNER));
	CHECK_EQ(rmdir(OUTER), 0);
}

/* mountinfo escapes the white space and the backslash, in both the root and the mount point. */
#define ESCAPED_NAME "my\\x2dapp - \t\\040.scope"

static void check_quota_of_mounted_cgroup(void *cgroup)
{
	cgroup_enter(cgroup, 0);
	CHECK_EQ(unshare(CLONE_NEWNS), 0);
	CHECK_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
	CHECK_EQ(mount("", "/run", "tmpfs", 0, nullptr), 0);
	CHECK_EQ(mkdir("/run/" ESCAPED_NAME, 0755), 0);
	CHECK_EQ(mount(cgroup, "/run/" ESCAPED_NAME, nullptr, MS_BIND, nullptr), 0);
	CHECK_EQ(umount2(CGROUPS, MNT_DETACH), 0);
	CHECK_EQ(get_effective_procs(0), 1);
}

TEST(the_quota_is_found_under_a_name_that_mountinfo_escapes)
{
	const char *parent;
	char *cgroup;

	if (test_cpus() < 2)
		SKIP("a quota of 1 CPU has no effect");
	unsetenv("KGO_PROCS");
	parent = cgroup_create("cpu");
	cgroup = format_string("%s/%s", parent, ESCAPED_NAME);
	cgroup_set(parent, "cgroup.subtree_control", "+cpu");
	cgroup_create_at(cgroup);
	cgroup_set(cgroup, "cpu.max", "100000 100000");
	run_process(check_quota_of_mounted_cgroup, cgroup);
}

/* Runs a task, since an idle runtime does not update the number of Ps. */
static unsigned int get_procs_after_activity(void)
{
	kgo_wg task = {};

	spawn_task(&task, do_nothing, nullptr);
	join_tasks(&task);
	return kgo_procs();
}

/* Starts a runtime with the default number of Ps, in a new cgroup whose quota is one CPU. */
static const char *start_with_quota_of_one_cpu(void)
{
	const char *cgroup;

	if (test_cpus() < 2)
		SKIP("needs 2 CPUs");
	cgroup = cgroup_create("cpu");
	cgroup_set(cgroup, "cpu.max", "100000 100000");
	cgroup_enter(cgroup, 0);
	unsetenv("KGO_PROCS");
	start_runtime(0);
	CHECK_EQ(kgo_procs(), 1);
	return cgroup;
}

static int pin_to_first_cpu(pid_t tid)
{
	cpu_set_t mask;

	CPU_ZERO(&mask);
	CPU_SET(0, &mask);
	CHECK(!sched_setaffinity(tid, sizeof(mask), &mask) || errno == ESRCH);
	return 0;
}

TEST(the_default_follows_later_changes)
{
	const char *cgroup = start_with_quota_of_one_cpu();

	cgroup_set(cgroup, "cpu.max", "200000 100000");
	WAIT_UNTIL(get_procs_after_activity() == 2);
	sum_over_threads(getpid(), pin_to_first_cpu);
	WAIT_UNTIL(get_procs_after_activity() == 1);
	CHECK_OK(kgo_finish());
}

/* Runs tasks for longer than the interval between two updates. */
static void check_procs_stays_one(void)
{
	for (kgo_time end = get_deadline(1300 * KGO_MS); kgo_now() < end; sleep_thread(SHORT_DELAY))
		CHECK_EQ(get_procs_after_activity(), 1);
	CHECK_OK(kgo_finish());
}

TEST(a_count_that_the_program_has_set_is_not_updated)
{
	const char *cgroup = start_with_quota_of_one_cpu();

	CHECK_OK(kgo_set_procs(1));
	cgroup_set(cgroup, "cpu.max", "max");
	check_procs_stays_one();
}

TEST(the_quota_is_read_without_opening_a_file)
{
	const char *cgroup = start_with_quota_of_one_cpu();
	int fd = open(format_string("%s/cpu.max", cgroup), O_WRONLY);

	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){}), 0);
	CHECK_EQ(write(fd, "200000", 6), 6);
	WAIT_UNTIL(get_procs_after_activity() == 2);
	CHECK_OK(kgo_finish());
}

static void check_open_file_count(void *expected)
{
	CHECK_EQ(count_open_files(), (size_t)expected);
}

TEST(the_quota_files_are_closed_in_a_child_and_at_the_finish)
{
	size_t file_count = count_open_files();

	start_with_quota_of_one_cpu();
	run_process(check_open_file_count, (void *)file_count);
	CHECK_OK(kgo_finish());
	CHECK_EQ(count_open_files(), file_count);
}

TEST(a_file_that_replaces_a_quota_file_is_neither_read_nor_closed)
{
	int fd = find_fd(getpid(), format_string("%s/cpu.max", start_with_quota_of_one_cpu()));

	CHECK_EQ(dup2(open("/proc/version", O_RDONLY), fd), fd);
	check_procs_stays_one();
	CHECK_EQ(fcntl(fd, F_GETFD), 0);
}
