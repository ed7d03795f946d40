// SPDX-License-Identifier: MIT
/* Linked with libkgo-posix, tasks wait inside hiredis and libcurl until their context ends. */
#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <kgo.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/server_program.h"
#include "tests/support/sockets.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"

/* Below the default of net.core.somaxconn. */
constexpr int BACKLOG = 2000;

static atomic_int connected_count, cancelled_count;

/*
 * Runs @task_count tasks of @request, whose argument is a port. The mock servers never accept, so
 * their backlogs hold the connections, and none gets a reply.
 */
static void check_cancellation(kgo_fn request, int task_count)
{
	kgo_wg tasks = {};
	struct kgo_attr attr = { .wg = &tasks, .ctx = create_ctx(nullptr, KGO_FOREVER) };
	long port = 0, thread_count;
	kgo_time cancel_time;

	set_file_limit(3 * task_count + 100);
	start_runtime(0);
	for (int i = 0; i < task_count; i++) {
		if (i % BACKLOG == 0)
			port = get_local_port(open_listener(AF_INET, BACKLOG));
		CHECK_OK(kgo_spawn_with(&attr, request, (void *)port));
		/* The first task loads the library's code: each that faults on it needs a thread. */
		if (!i)
			WAIT_UNTIL(connected_count && read_stat("tasks_waiting"));
	}
	WAIT_UNTIL_TIMEOUT(300 * KGO_SEC, connected_count == task_count &&
						  read_stat("tasks_waiting") == task_count);
	WAIT_UNTIL_TIMEOUT(60 * KGO_SEC,
			   (thread_count = count_threads()) < get_kernel_thread_limit(task_count));
	CHECK_EQ(cancelled_count, 0);

	cancel_time = kgo_now();
	kgo_ctx_cancel(attr.ctx);
	join_tasks(&tasks);
	CHECK_EQ(cancelled_count, task_count);
	if (is_full_size())
		printf("%d tasks waited on %ld kernel threads, and ended within %ld ms\n",
		       task_count, thread_count, (long)((kgo_now() - cancel_time) / KGO_MS));
}

static void send_redis_command(void *port)
{
	redisContext *redis = redisConnect("127.0.0.1", (long)port);

	CHECK(redis && !redis->err);
	connected_count++;
	CHECK(!redisCommand(redis, "PING"));
	CHECK_STREQ(redis->errstr, strerror(ECANCELED));
	cancelled_count++;
	redisFree(redis);
}

TEST_WITH_TIMEOUT(one_cancellation_ends_every_wait_in_hiredis, PROGRAM_TEST_TIMEOUT)
{
	check_cancellation(send_redis_command, is_full_size() ? 50000 : 200);
}

static int count_connection(void *, char *, char *, int, int)
{
	connected_count++;
	return CURL_PREREQFUNC_OK;
}

static void fetch_url(void *port)
{
	CURL *curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_URL, format_string("http://127.0.0.1:%ld/", (long)port));
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, count_connection);
	CHECK_NE(curl_easy_perform(curl), CURLE_OK);
	CHECK_EQ(kgo_ctx_err(kgo_ctx_current()), -ECANCELED);
	cancelled_count++;
	curl_easy_cleanup(curl);
}

TEST(one_cancellation_ends_every_wait_in_libcurl)
{
	CHECK_EQ(curl_global_init(CURL_GLOBAL_NOTHING), CURLE_OK);
	check_cancellation(fetch_url, is_full_size() ? 1000 : 100);
}
