// SPDX-License-Identifier: MIT
/* microsocks and tinyproxy, which start a thread for each connection, relay data under kgo run. */
#include <kgo.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/server_program.h"
#include "tests/support/sockets.h"
#include "tests/support/string_utils.h"

constexpr int MESSAGE_SIZE = 1000;
constexpr int ROUND_COUNT = 2;
/* How many tunnels carry a message at a time. */
constexpr int BATCH_SIZE = 50;

/* The two ends of a connection through the proxy. */
struct tunnel {
	int client, origin;
};

typedef void handshake_fn(int fd, int origin_port);

static int get_tunnel_count(void)
{
	return is_full_size() ? 10000 : 2 * BATCH_SIZE;
}

static void send_all(int fd, const void *bytes, size_t size)
{
	CHECK_EQ(send(fd, bytes, size, MSG_NOSIGNAL), size);
}

static void receive_all(int fd, void *bytes, size_t size)
{
	CHECK_EQ(recv(fd, bytes, size, MSG_WAITALL), size);
}

static void request_socks_tunnel(int fd, int origin_port)
{
	const unsigned char greeting[] = { 5, 1, 0 };
	const unsigned char request[] = { 5, 1, 0, 1, 127, 0, 0, 1, origin_port >> 8, origin_port };
	char reply[sizeof(request)];

	send_all(fd, greeting, sizeof(greeting));
	receive_all(fd, reply, 2);
	CHECK(!memcmp(reply, "\5\0", 2));
	send_all(fd, request, sizeof(request));
	receive_all(fd, reply, sizeof(reply));
	CHECK(!memcmp(reply, "\5\0", 2));
}

static void request_http_tunnel(int fd, int origin_port)
{
	char reply[256] = "";
	ssize_t length = 0;

	dprintf(fd, "CONNECT 127.0.0.1:%d HTTP/1.0\r\n\r\n", origin_port);
	while (!strstr(reply, "\r\n\r\n")) {
		ssize_t count = read(fd, reply + length, sizeof(reply) - 1 - length);

		CHECK_GT(count, 0);
		length += count;
	}
	CHECK_CONTAINS(reply, " 200 ");
}

/* Each tunnel of the batch carries its own part of the pattern to the origin, and back. */
static void relay_batch(const struct tunnel *tunnels, size_t offset)
{
	char message[MESSAGE_SIZE];

	for (int i = 0; i < BATCH_SIZE; i++) {
		pattern_write(message, offset + i, sizeof(message));
		send_all(tunnels[i].client, message, sizeof(message));
	}
	for (int i = 0; i < BATCH_SIZE; i++) {
		receive_all(tunnels[i].origin, message, sizeof(message));
		send_all(tunnels[i].origin, message, sizeof(message));
	}
	for (int i = 0; i < BATCH_SIZE; i++) {
		receive_all(tunnels[i].client, message, sizeof(message));
		pattern_check(message, offset + i, sizeof(message));
	}
}

static void check_proxy(struct server *proxy, const char *const *argv, handshake_fn *handshake)
{
	int count = get_tunnel_count(), listener = open_listener(AF_INET, 1);
	struct tunnel *tunnels = calloc(count, sizeof(*tunnels));
	kgo_time start_time;
	char byte;

	set_file_limit(2 * count + 100);
	server_start(proxy, argv);
	start_time = kgo_now();
	for (int i = 0; i < count; i++) {
		tunnels[i].client = server_connect(proxy);
		handshake(tunnels[i].client, get_local_port(listener));
		tunnels[i].origin = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
	}
	server_report(proxy, "connections", count, start_time);

	start_time = kgo_now();
	for (int i = 0; i < ROUND_COUNT * count; i += BATCH_SIZE) {
		relay_batch(&tunnels[i % count], i);
		if (proxy->uses_kgo)
			CHECK_LT(server_count_threads(proxy), get_kernel_thread_limit(count));
	}
	server_report(proxy, "round trips", ROUND_COUNT * count, start_time);

	for (int i = 0; i < count; i++) {
		close(tunnels[i].client);
		CHECK_EQ(read(tunnels[i].origin, &byte, 1), 0);
		close(tunnels[i].origin);
	}
	close(listener);
}

TEST_WITH_TIMEOUT(microsocks_relays_data, PROGRAM_TEST_TIMEOUT)
{
	struct server *proxy = server_create();
	const char *port = format_string("%d", proxy->port);

	check_proxy(
		proxy,
		(const char *[]){ "/usr/bin/microsocks", "-i", "127.0.0.1", "-p", port, nullptr },
		request_socks_tunnel);
	CHECK_EQ(server_stop(proxy), SIGTERM);
}

TEST_WITH_TIMEOUT(tinyproxy_relays_data, PROGRAM_TEST_TIMEOUT)
{
	struct server *proxy = server_create();
	int config = memfd_create("tinyproxy.conf", 0);
	const char *config_path = format_string("/proc/self/fd/%d", config);

	dprintf(config, "Listen 127.0.0.1\nPort %d\nMaxClients %d\nTimeout 600\nLogLevel Error\n",
		proxy->port, get_tunnel_count() + 1);
	check_proxy(proxy,
		    (const char *[]){ "/usr/bin/tinyproxy", "-d", "-c", config_path, nullptr },
		    request_http_tunnel);
	CHECK_EQ(server_stop(proxy), 0);
}
