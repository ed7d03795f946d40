// SPDX-License-Identifier: MIT
/* A libc whose layout fails the checks of kgo_start(). The linker wraps the library's dlsym(). */
#include <kgo.h>
#include <stdcountof.h>
#include <string.h>
#include <unistd.h>

#include "libuser/base/libc_symbol.h"
#include "tests/support/harness.h"
#include "tests/support/tasks.h"

void *__real_dlsym(void *scope, const char *name);
void *__wrap_dlsym(void *scope, const char *name);

static const char *replaced_name;
static void *replacement;

void *__wrap_dlsym(void *scope, const char *name)
{
	return replaced_name && !strcmp(name, replaced_name) ? replacement :
							       __real_dlsym(scope, name);
}

static thread_local long variable;
static kgo_wg all_started;
static pid_t thread_ids[16];

static void keep_own_variable(void *index)
{
	variable = (long)index;
	thread_ids[(long)index] = gettid();
	kgo_wg_done(&all_started);
	join_tasks(&all_started);
	CHECK_EQ(variable, (long)index);
	for (long i = 0; i < (long)countof(thread_ids); i++)
		CHECK_EQ(thread_ids[i] == gettid(), i == (long)index);
}

static void check_thread_per_task(const char *name, void *address)
{
	replaced_name = name;
	replacement = address;
	kgo_wg_add(&all_started, countof(thread_ids));
	start_runtime(1);
	spawn_tasks(nullptr, countof(thread_ids), keep_own_variable);
	CHECK_OK(kgo_finish());
}

TEST(each_task_holds_a_thread_if_a_symbol_is_missing)
{
	check_thread_per_task("_dl_allocate_tls", nullptr);
}

TEST(each_task_holds_a_thread_if_a_field_is_not_where_libc_describes_it)
{
	check_thread_per_task("_thread_db_pthread_tid", &(struct libc_field){ .offset = 0 });
}
