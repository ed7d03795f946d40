// SPDX-License-Identifier: MIT
/* The waits of the C++ library. */

#include "actor.h"

#include <atomic>
#include <condition_variable>
#include <future>
#include <latch>
#include <semaphore>
#include <shared_mutex>
#include <vector>

namespace
{

/* Checks that @count actors park in @wait, and that @wake ends them all. */
template <typename Wait, typename Wake> void check_parks(int count, Wait wait, Wake wake)
{
	std::vector<actor *> actors;
	auto call = [](void *function) -> long { return (*static_cast<Wait *>(function))(); };

	for (int i = 0; i < count; i++)
		actors.push_back(start_actor(call, &wait));
	wait_until_parked(count);
	wake();
	for (actor *waiter : actors)
		CHECK_EQ(join_actor(waiter), 7);
}

} // namespace

TEST(a_future_parks)
{
	std::promise<long> promise;
	auto future = promise.get_future().share();

	check_parks(2, [&] { return future.get(); }, [&] { promise.set_value(7); });
}

TEST(the_initializer_of_a_static_variable_parks_the_other_callers)
{
	std::binary_semaphore may_finish(0);
	auto get_value = [&] {
		static long value = (may_finish.acquire(), 7);

		return value;
	};

	check_parks(3, get_value, [&] { may_finish.release(); });
}

TEST(atomic_waits_and_latches_park)
{
	std::atomic<long> value;
	std::latch latch(1);

	check_parks(
		2, [&] { return value.wait(0), value.load(); },
		[&] { value = 7, value.notify_all(); });
	check_parks(2, [&] { return latch.wait(), 7; }, [&] { latch.count_down(); });
}

TEST(standard_locks_park)
{
	std::condition_variable_any changed;
	std::shared_mutex mutex;
	long value = 0;
	auto wait = [&] {
		std::shared_lock lock(mutex);

		changed.wait_for(lock, std::chrono::hours(1), [&] { return value; });
		return value;
	};

	check_parks(2, wait, [&] {
		std::unique_lock lock(mutex);

		value = 7;
		changed.notify_all();
	});
}
