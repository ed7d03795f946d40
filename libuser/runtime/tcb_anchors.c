// SPDX-License-Identifier: MIT
/*
 * The two threads between whose descriptors core/tcb_list.c links the tasks' TCBs. Both exit at once,
 * after the first has probed the layout of its TCB. Their stacks are not libc's, so they
 * are on the list whose TCBs glibc never reuses.
 */

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/tcb_anchors.h"
#include "base/futex.h"
#include "core/device.h"
#include "core/runtime_state.h"
#include "core/tcb.h"
#include "core/tcb_list.h"
#include "core/thread.h"

/* Creation is repeated if another thread of the program got between the two. */
constexpr int MAX_ATTEMPTS = 16;

enum {
	TAIL, /* created first, since glibc inserts at the start of its list */
	HEAD,
	ANCHOR_COUNT
};

static struct anchor {
	struct thread thread;
	uint32_t tid; /* 0 until the thread has done its work */
	const char *failed_check;
} anchors[ANCHOR_COUNT];

static int anchor_count;

static void *anchor_main(void *arg)
{
	struct anchor *anchor = arg;

	if (anchor == &anchors[TAIL])
		anchor->failed_check =
			tcb_layout_probe(anchor->thread.stack, anchor->thread.stack_size,
					 tcb_get_offset(&current_m));
	kgo_store_release(anchor->tid, gettid());
	futex_wake(&anchor->tid);
	return nullptr;
}

/* Returns once the thread has exited, so that it counts against no limit and in no deadlock check. */
static int anchor_run(struct anchor *anchor)
{
	int err;

	*anchor = (struct anchor){ .thread = anchor->thread };
	err = thread_create(&anchor->thread, anchor_main, anchor);
	if (err)
		return err;
	anchor_count++;
	while (!kgo_load_acquire(anchor->tid))
		futex_wait(&anchor->tid, 0, KGO_FOREVER);
	/* pthread_join() would take it off the list. */
	while (!tgkill(getpid(), anchor->tid, 0))
		sched_yield();
	return 0;
}

/*
 * From glibc 2.41 a forked child reads every TCB on the list, which would restore every compacted
 * stack. So this maps the page of the head anchor's link such that a child finds the tail anchor there.
 */
static int anchors_hide_tcbs_from_children(void)
{
	struct thread *head = &anchors[HEAD].thread, *tail = &anchors[TAIL].thread;
	char *tail_link = (char *)tail->id - tcb_layout.descriptor.offset + tcb_layout.link;
	size_t offset = tail_link - tail->stack + offsetof(struct tcb_link, next);
	size_t page_offset = offset % getpagesize();
	void *page;

	if (!head->stack && !thread_prepare_stack(head))
		return -ENOMEM;
	*(char **)((char *)runtime.shared + KGO_OFF_FORK + page_offset) = tail_link;
	page = head->stack + offset - page_offset;
	return device_map(&page, getpagesize(), MAP_PRIVATE | MAP_FIXED, KGO_OFF_FORK);
}

/* The stacks stay mapped, so that another attempt has the same addresses. */
static void anchors_join_threads(void)
{
	while (anchor_count)
		pthread_join(anchors[--anchor_count].thread.id, nullptr);
}

static int tcb_anchors_try_create(const char **failed_check)
{
	int err = anchor_run(&anchors[TAIL]);

	if (!err && !anchors[TAIL].failed_check)
		err = anchors_hide_tcbs_from_children() ?: anchor_run(&anchors[HEAD]);

	*failed_check = anchors[TAIL].failed_check;
	if (!err && !*failed_check &&
	    !tcb_list_init(anchors[HEAD].thread.id, anchors[TAIL].thread.id))
		*failed_check = "two new threads are not adjacent on libc's list";
	return err;
}

/*
 * Creates the anchors and completes tcb_layout, which tcb_layout_look_up() has begun. Returns 0 or a
 * negative errno. Sets *@failed_check to NULL, or to the reason why tasks cannot have TCBs.
 */
int tcb_anchors_create(const char **failed_check)
{
	int err = 0;

	anchor_count = 0;
	anchors[TAIL] = anchors[HEAD] = (struct anchor){};
	for (int attempt = 0; !err && attempt < MAX_ATTEMPTS; attempt++) {
		err = tcb_anchors_try_create(failed_check);
		if (!err && !*failed_check)
			return 0;
		anchors_join_threads();
	}
	tcb_anchors_join();
	return err;
}

/* Takes libc's lock of the list, so a TCB that was removed earlier is then out of libc's reach. */
void tcb_anchors_join(void)
{
	anchors_join_threads();
	for (int i = 0; i < ANCHOR_COUNT; i++)
		thread_free_stack(&anchors[i].thread);
}
