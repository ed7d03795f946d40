// SPDX-License-Identifier: MIT
/*
 * Process-private futexes for tasks, on which all locks of this directory are built. A task parks in a
 * hash table. Any other caller blocks in Linux's futex, and is only counted in the table.
 *
 * A waker takes no lock if a bucket is unused, since at least one side sees the other's write:
 *
 *	waiter					waker
 *	lock the bucket, or count itself	change the word
 *	full fence				full fence
 *	read the word				read the lock, then the queue; and the count
 */

#include <stdcountof.h>
#include <sys/mman.h>
#include <unistd.h>

#include "posix/futex_table.h"
#include "base/spinlock.h"
#include "wait/park.h"
#include "wait/wake.h"
#include "posix/request.h"

constexpr int BUCKET_BITS = 16;
constexpr size_t BUCKET_COUNT = 1 << BUCKET_BITS;
/* 2^64 divided by the golden ratio. */
constexpr uint64_t HASH_MULTIPLIER = 0x9e3779b97f4a7c15;

struct futex_waiter {
	struct kgo__waiter waiter;
	const uint32_t *word;
	uint32_t bitset;
};

struct bucket {
	struct kgo__lock lock;
	uint32_t blocked_thread_count;
	struct kgo__wait_queue queue;
};

alignas(ARCH_MAX_PAGE_SIZE) static struct bucket buckets[BUCKET_COUNT];
/* A bit for each bucket whose tasks the monitor is to wake. */
static uint64_t deferred_wakes[BUCKET_COUNT / 64];
pid_t futex_monitor_tid;

/* A child has none of the waiters, and other libraries' fork handlers may run before this one's. */
[[gnu::constructor]] static void futex_table_init(void)
{
	call_libc(madvise(buckets, sizeof(buckets), MADV_WIPEONFORK));
}

static struct bucket *get_bucket(const uint32_t *word)
{
	return &buckets[(uintptr_t)word * HASH_MULTIPLIER >> (64 - BUCKET_BITS)];
}

static __always_inline int futex_park_once(const struct futex_request *request, kgo_time deadline)
{
	struct bucket *bucket = get_bucket(request->word);
	struct futex_waiter entry;
	struct park park;
	int result = park_begin(&park, request->flags);

	if (unlikely(result))
		return result;
	spin_lock(&bucket->lock);
	arch_fence_after_atomic();
	if (kgo_load(*request->word) != request->expected)
		result = -EAGAIN;
	else if (deadline != KGO_FOREVER && deadline_has_passed(deadline))
		result = -ETIMEDOUT;
	if (result) {
		spin_unlock(&bucket->lock);
	} else {
		entry.word = request->word;
		entry.bitset = request->bitset ?: FUTEX_BITSET_MATCH_ANY;
		task_set_wait_object(tcb_owner, request->object ?: request->word);
		wait_init(&park.wait, park.m, request->reason, nullptr, deadline);
		/* A signal handler can end such a wait, so it is never deadlocked. */
		if (request->flags & WAIT_IS_INTERRUPTIBLE)
			park.wait.wake_sources |= WAKE_SOURCE_EVENT;
		wait_add_waiter(&park.wait, &entry.waiter, &bucket->queue, &bucket->lock);
		spin_unlock(&bucket->lock);
		result = park_wait(&park, nullptr);
		task_set_wait_object(tcb_owner, nullptr);
	}
	park_end(&park);
	return result;
}

/*
 * Parks the calling task, which has passed begin_call(). Returns 0 if it was woken, which may be
 * spurious; -EAGAIN if the word differs; -ETIMEDOUT; -EINTR; or LEAVE_TO_KERNEL.
 */
int futex_park(const struct futex_request *request)
{
	int result;

	/* Fault the word in outside the critical section. */
	if (kgo_load(*request->word) != request->expected)
		return -EAGAIN;
	do
		result = futex_park_once(request, deadline_to_monotonic(request->deadline));
	while (unlikely(result == PARK_REQUESTED) ||
	       (result == -ETIMEDOUT && request->deadline.is_realtime &&
		deadline_get_remaining(request->deadline)));
	return result;
}

/* It has no cleanup function, so a cancellation can unwind it from any instruction. */
[[gnu::noinline]] static int call_futex_wait(const struct futex_request *request)
{
	struct timespec expiry = time_to_timespec(request->deadline.time);
	int clock_flag = request->deadline.is_realtime ? FUTEX_CLOCK_REALTIME : 0;
	/* Linux does not restart a timed wait after a handler. */
	bool is_timed = request->deadline.time != KGO_FOREVER ||
			(request->flags & WAIT_FAILS_AFTER_HANDLER);
	int old_type = PTHREAD_CANCEL_ASYNCHRONOUS, result;

	if (request->flags & WAIT_IS_CANCELLATION_POINT)
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &old_type);
	result = arch_syscall6(SYS_futex, (long)request->word,
			       FUTEX_WAIT_BITSET_PRIVATE | clock_flag, request->expected,
			       is_timed ? (long)&expiry : 0, 0,
			       request->bitset ?: FUTEX_BITSET_MATCH_ANY);
	if (old_type != PTHREAD_CANCEL_ASYNCHRONOUS)
		pthread_setcanceltype(old_type, nullptr);
	return result;
}

static void uncount_blocked_thread(struct bucket **bucket)
{
	__atomic_fetch_sub(&(*bucket)->blocked_thread_count, 1, __ATOMIC_RELAXED);
}

/* Blocks the calling thread in Linux. Returns as futex_park() does. */
[[gnu::noinline]] int futex_block(const struct futex_request *request)
{
	[[gnu::cleanup(uncount_blocked_thread)]] struct bucket *bucket = get_bucket(request->word);
	int result;

	__atomic_fetch_add(&bucket->blocked_thread_count, 1, __ATOMIC_SEQ_CST);
	do
		result = call_futex_wait(request);
	while (result == -EINTR && !(request->flags & WAIT_IS_INTERRUPTIBLE));
	return result;
}

/* Like futex_park(), for any caller. A caller that cannot park blocks its thread. */
int futex_park_or_block(const struct futex_request *request)
{
	int result = caller_can_park() ? futex_park(request) : LEAVE_TO_KERNEL;

	return result == LEAVE_TO_KERNEL ? futex_block(request) : result;
}

/* A NULL @word makes every waiter test its word again. Returns the number of tasks that it woke. */
static int bucket_wake(struct bucket *bucket, const uint32_t *word, int count, uint32_t bitset)
{
	struct section section = section_enter();
	struct kgo__waiter *claimed = nullptr, **tail = &claimed, *waiter, *last, *next;
	int woken_count = 0;

	spin_lock(&bucket->lock);
	waiter = bucket->queue.first;
	for (last = waiter ? waiter->prev : nullptr; waiter && woken_count < count; waiter = next) {
		struct futex_waiter *entry = container_of(waiter, struct futex_waiter, waiter);

		next = waiter == last ? nullptr : waiter->next;
		if ((word && entry->word != word) || !(entry->bitset & bitset) ||
		    !wait_queue_claim_waiter(waiter))
			continue;
		waiter->result = word ? 0 : PARK_REQUESTED;
		*tail = waiter;
		tail = &waiter->next;
		woken_count++;
	}
	*tail = nullptr;
	spin_unlock(&bucket->lock);
	if (waiter_make_all_runnable(section.m, claimed))
		wake_idle_p(section.m);
	section_exit(section);
	return woken_count;
}

static bool bucket_may_have_tasks(struct bucket *bucket)
{
	return kgo_load_acquire(bucket->lock.held) || kgo_load(bucket->queue.first);
}

[[gnu::cold]] static void bucket_defer_wake(struct bucket *bucket)
{
	size_t index = bucket - buckets;

	__atomic_fetch_or(&deferred_wakes[index / 64], 1ULL << index % 64, __ATOMIC_SEQ_CST);
	arch_syscall(SYS_tgkill, getpid(), kgo_load(futex_monitor_tid), MONITOR_SIGNAL, 0);
}

/*
 * Wakes up to @count parked tasks, and returns their number. A full fence must follow the caller's
 * write of *@word, which this does not access. It is async-signal-safe.
 */
int futex_wake_tasks(const uint32_t *word, int count, uint32_t bitset)
{
	struct bucket *bucket = get_bucket(word);

	if (!bucket_may_have_tasks(bucket))
		return 0;
	if (likely(!caller_is_in_critical_section()))
		return bucket_wake(bucket, word, count, bitset);
	bucket_defer_wake(bucket);
	return 0;
}

bool futex_may_have_blocked_threads(const uint32_t *word)
{
	return kgo_load(get_bucket(word)->blocked_thread_count);
}

/*
 * Wakes up to @count tasks, and as many threads, so that neither kind starves. The caller has just
 * changed *@word with an atomic read-modify-write operation.
 */
void futex_wake_bitset(const uint32_t *word, int count, uint32_t bitset)
{
	arch_fence_after_atomic();
	futex_wake_tasks(word, count, bitset);
	if (futex_may_have_blocked_threads(word))
		arch_syscall6(SYS_futex, (long)word, FUTEX_WAKE_BITSET_PRIVATE, count, 0, 0,
			      bitset);
}

static void bucket_wake_all(struct bucket *bucket)
{
	if (bucket_may_have_tasks(bucket))
		bucket_wake(bucket, nullptr, INT_MAX, FUTEX_BITSET_MATCH_ANY);
}

void futex_run_deferred_wakes(void)
{
	for (size_t i = 0; i < countof(deferred_wakes); i++) {
		uint64_t bits = kgo_load(deferred_wakes[i]) ? kgo_xchg(deferred_wakes[i], 0) : 0;

		for (; bits; bits &= bits - 1)
			bucket_wake_all(&buckets[i * 64 + __builtin_ctzll(bits)]);
	}
}

/* Makes each task compute its deadline again, after the time was set. */
void futex_wake_all_tasks(void)
{
	for (size_t i = 0; i < BUCKET_COUNT; i++)
		bucket_wake_all(&buckets[i]);
}
