// SPDX-License-Identifier: MIT
/* Task dumps. dump_tasks() takes no lock and allocates nothing, so a signal handler may call it. */

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/dump.h"
#include "base/error.h"
#include "base/syscall.h"
#include "core/cancellation.h"
#include "core/critical_section.h"
#include "core/g_table.h"
#include "core/runtime_state.h"
#include "core/task_name.h"
#include "sched/procs.h"
#include "wait/park.h"
#include "uapi/state_names.h"

constexpr int LINE_SIZE = TASK_LABEL_SIZE + MAX_FILE_NAME_BYTES + 128;
constexpr kgo_time MIN_LEAK_POLL_INTERVAL = 50 * KGO_US;
constexpr kgo_time MAX_LEAK_POLL_INTERVAL = 10 * KGO_MS;

/* Writes @address to @text, as "file+offset" for addr2line. Returns the length. */
int format_code_address(char text[CODE_ADDRESS_SIZE], uintptr_t address)
{
	struct dl_find_object found;
	const char *file;

	if (_dl_find_object((void *)address, &found))
		return sprintf(text, "%#tx", address);
	file = basename(*found.dlfo_link_map->l_name ? found.dlfo_link_map->l_name :
						       program_invocation_name);
	return sprintf(text, "%.*s+%#tx", (int)min(strcspn(file, "\n\r\33"), MAX_FILE_NAME_BYTES),
		       file, address - found.dlfo_link_map->l_addr);
}

/* Writes the address of the object for which the waiting @g waits, if any. Returns the length. */
static int format_wait_object(char *text, struct kgo_g *g)
{
	struct task *task = (struct task *)(uintptr_t)kgo_load(g->stack);
	uintptr_t object =
		kgo_get_wait_object(kgo_load(g->reason), (uintptr_t)kgo_load(task->wait_object),
				    (uintptr_t)kgo_load(task->embedded_waiter.queue));

	return object ? sprintf(text, " on %#tx", object) : 0;
}

/* Writes the description of G @index to @line. Returns its length, which is 0 if it has ended. */
static int format_task_line(char *line, uint32_t index)
{
	struct kgo_g *g = &g_lookup(index)->shared;
	bool is_ending = kgo_load_acquire(g->flags) & G_ENDING;
	uint32_t since;
	uint8_t state = kgo_g_read_state(g, &since);
	char *end;

	if (is_ending || !kgo_g_state_is_live(state))
		return 0;
	task_format_label(line, index);
	end = line + strlen(line);
	end += sprintf(end, ": %s", kgo_g_state_name(state));
	if (state == KGO_G_WAITING)
		end += sprintf(end, ": %s", kgo_wait_reason_name(kgo_load(g->reason)));
	if (kgo_g_state_is_timed(state))
		end += sprintf(end, " for %llu ms",
			       kgo_coarse_elapsed_ms(kgo_now() / KGO_COARSE_NS, since));
	if (state == KGO_G_WAITING)
		end += format_wait_object(end, g);
	end = stpcpy(end, ", spawned at ");
	end += format_code_address(end, kgo_load(g->spawned_at) - 1);
	*end++ = '\n';
	return end - line;
}

static int write_all(int fd, const char *text, size_t length)
{
	while (length) {
		ssize_t n = call_libc(TEMP_FAILURE_RETRY(write(fd, text, length)));

		if (n < 0)
			return n;
		text += n;
		length -= n;
	}
	return 0;
}

/* The state of a dump, which alternates between filling @text and writing it. */
struct dump {
	uint32_t next_g, end_g; /* the range of the G table that remains */
	uint32_t excluded_g;
	long listed_count, max_count;
	size_t length; /* of @text */
	char text[3 * LINE_SIZE];
};

static void dump_init(struct dump *dump, uint32_t excluded_g, long max_count)
{
	dump->next_g = 1;
	dump->end_g = kgo_load_acquire(g_table.count);
	dump->excluded_g = excluded_g;
	dump->listed_count = 0;
	dump->max_count = max_count;
}

/* Replaces @dump->text with the next tasks' lines. Returns false if no task remains. */
static bool dump_format_batch(struct dump *dump)
{
	dump->length = 0;
	while (dump->next_g < dump->end_g && dump->listed_count < dump->max_count &&
	       dump->length <= sizeof(dump->text) - LINE_SIZE) {
		uint32_t index = dump->next_g++;
		int n = index == dump->excluded_g ?
				0 :
				format_task_line(dump->text + dump->length, index);

		dump->length += n;
		dump->listed_count += !!n;
	}
	return dump->length;
}

/*
 * Writes up to @max_count live tasks to @fd. Returns their number or a negative errno. The caller
 * must prevent the destruction of the runtime.
 */
long dump_tasks(int fd, long max_count)
{
	struct dump dump;
	int err = 0;

	dump_init(&dump, 0, max_count);
	while (!err && dump_format_batch(&dump))
		err = write_all(fd, dump.text, dump.length);
	return err ?: dump.listed_count;
}

/*
 * Writes the live tasks other than @excluded_g to @fd, and returns as dump_tasks() does. A write can
 * block indefinitely, so it runs without a pin. If the runtime finishes meanwhile, the dump ends.
 */
static int pin_and_dump_tasks(int fd, uint32_t excluded_g)
{
	DISABLE_CANCELLATION;
	struct dump dump;
	uint64_t generation;

	if (!runtime_try_pin())
		return set_not_running_error();
	generation = runtime.generation;
	dump_init(&dump, excluded_g, LONG_MAX);
	do {
		bool has_text = runtime.generation == generation && dump_format_batch(&dump);
		int err;

		runtime_unpin();
		if (!has_text)
			break;
		err = write_all(fd, dump.text, dump.length);
		if (err)
			return set_last_error(err, nullptr);
	} while (runtime_try_pin());
	return dump.listed_count;
}

int kgo_dump(int fd)
{
	return min(pin_and_dump_tasks(fd, 0), 0);
}

static bool has_other_live_tasks(uint32_t self)
{
	struct machine *m = sched_enter();
	bool live = runtime_is_running() && procs_count_live_tasks() > !!self;

	sched_exit(m);
	return live;
}

/* Polls until @deadline, because no event reports the end of a task. */
int kgo_leaks(int fd, kgo_time deadline)
{
	uint32_t self = get_current_m() ? get_current_m()->task->index : 0;
	kgo_time interval = MIN_LEAK_POLL_INTERVAL;
	bool live;

	while ((live = has_other_live_tasks(self)) && kgo_now() < deadline) {
		sleep_until(KGO_WAIT_SLEEP, nullptr, min(kgo_now() + interval, deadline));
		interval = min(2 * interval, MAX_LEAK_POLL_INTERVAL);
	}
	return live || !runtime_is_running() ? pin_and_dump_tasks(fd, self) : 0;
}
