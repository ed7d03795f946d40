// SPDX-License-Identifier: MIT
/* Tasks and the functions of libc that visit every thread: dlopen(), dlclose(), setuid(), fork(). */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/compaction.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/random.h"
#include "tests/support/units.h"
#include "tls_test.h"

#define INITIAL_VALUE 42

struct plugin {
	void *handle;
	long *(*get_variable)(void);
};

static struct plugin load_plugin(bool initial_exec)
{
	void *handle = dlopen(initial_exec ? "$ORIGIN/plugin-initial-exec.so" :
					     "$ORIGIN/plugin-global-dynamic.so",
			      RTLD_NOW);

	if (!handle)
		FAIL("%s", dlerror());
	return (struct plugin){ handle, dlsym(handle, "get_variable") };
}

static struct plugin plugins[2];
static kgo_wg all_started, loaded;

static void use_plugins_loaded_later(void *index)
{
	kgo_wg_done(&all_started);
	join_tasks(&loaded);
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(*plugins[i].get_variable(), INITIAL_VALUE);
		*plugins[i].get_variable() = (long)index;
		change_thread();
		CHECK_EQ(*plugins[i].get_variable(), (long)index);
	}
}

TEST(a_module_that_is_loaded_later_has_variables_for_each_task)
{
	/* There glibc cannot give threads the variables of a module either. */
	skip_if_static();
	kgo_wg_add(&all_started, TASK_COUNT);
	kgo_wg_add(&loaded, 1);
	start_runtime(1);
	spawn_tasks(nullptr, TASK_COUNT, use_plugins_loaded_later);
	join_tasks(&all_started);
	for (int i = 0; i < 2; i++)
		plugins[i] = load_plugin(i);
	kgo_wg_done(&loaded);
	CHECK_OK(kgo_finish());
}

static char *descriptors[TASK_COUNT];

static void publish_descriptor(void *index)
{
	descriptors[(long)index] = (char *)pthread_self();
	kgo_wg_done(&all_started);
	join_tasks(&loaded);
}

static void check_descriptors_are_absent(void *)
{
	for (int i = 0; i < TASK_COUNT; i++)
		CHECK(!is_page_mapped(descriptors[i]));
}

/* From glibc 2.41 the child would read every TCB. */
TEST(a_forked_child_restores_no_compacted_tcb)
{
	kgo_wg_add(&all_started, TASK_COUNT);
	kgo_wg_add(&loaded, 1);
	start_runtime(1);
	spawn_tasks(nullptr, TASK_COUNT, publish_descriptor);
	join_tasks(&all_started);
	wait_until_compacted(TASK_COUNT);
	run_process(check_descriptors_are_absent, nullptr);
	kgo_wg_done(&loaded);
	CHECK_OK(kgo_finish());
}

static thread_local uint64_t owner_id;
static pthread_key_t key;
static atomic_long set_key_count, destroyed_key_count;

static void count_destroyed_key(void *)
{
	destroyed_key_count++;
}

static void use_plugin(uint64_t *random_state)
{
	struct plugin plugin = load_plugin(random_below(random_state, 2));
	long *variable = plugin.get_variable();

	/* Otherwise an earlier task with this TCB has set it, since the module was last loaded. */
	CHECK(*variable == INITIAL_VALUE || *variable < 0);
	*variable = -(long)kgo_id();
	kgo_yield();
	CHECK_EQ(*plugin.get_variable(), -(long)kgo_id());
	CHECK_EQ(dlclose(plugin.handle), 0);
}

static void *return_argument(void *arg)
{
	return arg;
}

/* With a stack from its cache, glibc's pthread_create() can deadlock with dlopen() and setuid(). */
static void create_and_join_thread(void)
{
	void *stack = aligned_alloc(PAGE, MIB);
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	CHECK_EQ(pthread_attr_setstack(&attr, stack, MIB), 0);
	CHECK_EQ(pthread_create(&thread, &attr, return_argument, nullptr), 0);
	join_thread(thread);
	free(stack);
}

static void fork_and_wait(void)
{
	pid_t child = fork();

	if (!child)
		_exit(owner_id ? 0 : 1);
	CHECK_EQ(wait_process(child), 0);
}

static void run_random_operation(void *seed)
{
	uint64_t random_state = (uintptr_t)seed;
	unsigned int choice = random_below(&random_state, 64);
	char byte;

	owner_id = kgo_id();
	if (!pthread_getspecific(key) && random_below(&random_state, 4) == 0) {
		set_key_count++;
		CHECK_EQ(pthread_setspecific(key, &key), 0);
	}
	CHECK_OK(kgo_sleep(random_below(&random_state, KGO_MS)));
	if (choice == 0)
		fork_and_wait();
	else if (choice < 4)
		CHECK_EQ(setuid(getuid()), 0);
	else if (choice < 8)
		create_and_join_thread();
	else if (choice < 16 && getauxval(AT_BASE))
		use_plugin(&random_state);
	else if (choice < 24)
		CHECK_EQ(getrandom(&byte, 1, 0), 1);
	CHECK_EQ(owner_id, kgo_id());
	/* These TCBs are retired at once, so that the list also shrinks all the time. */
	if (random_below(&random_state, 4) == 0)
		kgo_lock_thread();
}

TEST(tasks_start_and_end_beside_dlopen_pthread_create_setuid_and_fork)
{
	long round_count = scale_count(10);

	CHECK_EQ(pthread_key_create(&key, count_destroyed_key), 0);
	start_runtime_with_slice(4, MIN_SLICE);
	for (long round = 0; round < round_count; round++) {
		kgo_wg ended = {};

		for (int i = 0; i < 40; i++)
			spawn_task(&ended, run_random_operation, (void *)(round * 40 + i + 1));
		join_tasks(&ended);
	}
	CHECK_OK(kgo_finish());
	CHECK_EQ(destroyed_key_count, set_key_count);
}
