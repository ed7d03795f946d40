// SPDX-License-Identifier: MIT
/* kgo_listen() and kgo_dial(). Names come from the test's own files and name server. */
#include <fcntl.h>
#include <kgo.h>
#include <malloc.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdcountof.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/support/async_call.h"
#include "tests/support/fd_pair.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/sockets.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

static void make_file(const char *path, const char *text)
{
	CHECK_EQ(close(creat(path, 0644)), 0);
	write_file(path, text);
}

static void use_own_names(void)
{
	CHECK_EQ(unshare(CLONE_NEWNS), 0);
	CHECK_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
	CHECK_EQ(mount("names", "/etc", "tmpfs", 0, nullptr), 0);
	make_file("/etc/nsswitch.conf", "hosts: files\nservices: files\n");
	make_file("/etc/host.conf", "multi on\n");
	make_file("/etc/hosts", "127.0.0.1 both four\n::1 both six\n");
	make_file("/etc/services", "trial 999/tcp\n");
}

static int get_option(int fd, int level, int name)
{
	int value;

	CHECK_EQ(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof(value) }), 0);
	return value;
}

/* The format has a %d for the port of @server. */
static int dial(const char *network, const char *format, int server, kgo_time deadline)
{
	char address[64];

	snprintf(address, sizeof(address), format, get_local_port(server));
	return kgo_dial(network, address, deadline);
}

static const struct route {
	const char *listen_network, *listen_address, *dial_network, *dial_format;
	int error;
} routes[] = {
	{ "tcp", "127.0.0.1:0", "tcp", "127.0.0.1:%d", 0 },
	{ "tcp", "[::1]:0", "tcp6", "[::1]:%d", 0 },
	{ "tcp", ":0", "tcp4", ":%d", 0 },
	{ "tcp", ":0", "tcp6", ":%d", 0 },
	{ "tcp4", ":0", "tcp6", ":%d", -ECONNREFUSED },
	{ "tcp6", ":0", "tcp4", ":%d", -ECONNREFUSED },
	{ "TCP", " [ ::1 ] : 0 ", " Tcp6\t", "\t[::1]:%d\n", 0 },
	{ "tcp", "both:0", "tcp", "four:%d", 0 },
	{ "tcp", "FOUR:0", "tcp", "Both:%d", 0 },
	{ "tcp", "six:0", "tcp", "both:%d", 0 },
	{ "udp", ":0", "udp4", "four:%d", 0 },
	{ "UDP6", "six:0", "udp", "[::1]:%d", 0 },
};

static void check_tcp_options(int fd)
{
	CHECK(get_option(fd, IPPROTO_TCP, TCP_NODELAY));
	CHECK(get_option(fd, SOL_SOCKET, SO_KEEPALIVE));
	CHECK_EQ(get_option(fd, IPPROTO_TCP, TCP_KEEPIDLE), 15);
	CHECK_EQ(get_option(fd, IPPROTO_TCP, TCP_KEEPINTVL), 15);
	CHECK_EQ(get_option(fd, IPPROTO_TCP, TCP_KEEPCNT), 9);
}

static void check_connection(int server, int client)
{
	int in = server;

	CHECK_RESULT(fcntl(client, F_GETFD), FD_CLOEXEC);
	if (get_option(server, SOL_SOCKET, SO_TYPE) == SOCK_STREAM) {
		in = do_accept(server, KGO_FOREVER);
		CHECK(get_option(server, SOL_SOCKET, SO_REUSEADDR));
		check_tcp_options(in);
		check_tcp_options(client);
	} else {
		CHECK(get_option(server, SOL_SOCKET, SO_BROADCAST));
		CHECK(get_option(client, SOL_SOCKET, SO_BROADCAST));
	}
	CHECK(!is_nonblocking(client));
	write_test_byte(client);
	CHECK_RESULT(do_read(in, KGO_FOREVER), 1);
	if (in != server)
		close(in);
	close(client);
}

static void check_route(const struct route *route, kgo_time deadline)
{
	int server = kgo_listen(route->listen_network, route->listen_address), client;

	case_label = route->dial_format;
	CHECK_GE(server, 0);
	CHECK(is_nonblocking(server));
	CHECK_RESULT(fcntl(server, F_GETFD), FD_CLOEXEC);
	client = dial(route->dial_network, route->dial_format, server, deadline);
	CHECK_RESULT(client < 0 ? client : 0, route->error);
	if (client >= 0)
		check_connection(server, client);
	/* Or a later route could get this port in the other version of IP. */
	close(server);
}

static ssize_t check_routes(int, kgo_time deadline)
{
	for (size_t i = 0; i < countof(routes); i++) {
		int before = errno;

		check_route(&routes[i], deadline);
		CHECK_RESULT(errno, before);
	}
	return 0;
}

static void listen_and_dial(void)
{
	call_run(check_routes, -1, KGO_FOREVER);
}

TEST(every_form_of_address_connects)
{
	use_own_names();
	run_as_each_caller(listen_and_dial);
}

TEST(a_port_may_be_a_name_and_is_taken_once)
{
	use_own_names();
	CHECK_EQ(get_local_port(kgo_listen("tcp", "four: Trial")), 999);
	CHECK_GE(kgo_dial("tcp", "four:TRIAL", KGO_FOREVER), 0);
	CHECK_EQ(kgo_listen("tcp", "both:999"), -EADDRINUSE);
	CHECK_CONTAINS(kgo_strerror(-EADDRINUSE), "in use");
}

static void check_rejected(const char *network, const char *address, int error, const char *message)
{
	const char *label = address ?: "NULL";

	case_label = label;
	CHECK_RESULT(kgo_listen(network, address), error);
	CHECK_CONTAINS(kgo_strerror(error), message);
	CHECK_RESULT(kgo_dial(network, address, KGO_FOREVER), error);
	CHECK_CONTAINS(kgo_strerror(error), message);
	CHECK_RESULT(kgo_dial(network, address, get_deadline(LONG_TIMEOUT)), error);
	CHECK_CONTAINS(kgo_strerror(error), message);
}

TEST(each_bad_address_is_explained)
{
	static char too_long[2 * KIB];

	use_own_names();
	check_rejected(nullptr, ":0", -EINVAL, "network must be");
	check_rejected("", ":0", -EINVAL, "network must be");
	check_rejected("tcp5", ":0", -EINVAL, "network must be");
	check_rejected("tcp", nullptr, -EINVAL, "NULL");
	check_rejected("tcp", memset(too_long, ' ', sizeof(too_long) - 1), -EINVAL, "too long");
	check_rejected("tcp", "", -EINVAL, "write host:port");
	check_rejected("tcp", "four", -EINVAL, "write host:port");
	check_rejected("tcp", "[::1]", -EINVAL, "write host:port");
	check_rejected("tcp", "four: ", -EINVAL, "no port after its colon");
	check_rejected("tcp", "four:65536", -EINVAL, "0 to 65535");
	check_rejected("tcp", "four:-1", -EINVAL, "0 to 65535");
	check_rejected("tcp", "four:18446744073709551617", -EINVAL, "0 to 65535");
	check_rejected("tcp", "http://four:80", -EINVAL, "URL");
	check_rejected("tcp", "::1:80", -EINVAL, "needs brackets");
	check_rejected("tcp", "[::1:80", -EINVAL, "do not match");
	check_rejected("tcp", "::1]:80", -EINVAL, "do not match");
	check_rejected("tcp", "[[::1]]:80", -EINVAL, "do not match");
	check_rejected("tcp", "four:8o", -ENOENT, "known service");
	check_rejected("udp", "four:trial", -ENOENT, "known service");
	check_rejected("tcp", "nobody:80", -ENOENT, "host is unknown");
	check_rejected("tcp6", "127.0.0.1:80", -ENOENT, "no address for this network");
}

static ssize_t do_dial(int server, kgo_time deadline)
{
	return dial("tcp", "127.0.0.1:%d", server, deadline);
}

static void dial_full_backlog(void)
{
	int server = open_listener(AF_INET, 0), last = open_connection(server);

	CHECK_RESULT(wait_readable(server, KGO_FOREVER), POLLIN);
	check_timeout_and_cancel(do_dial, server);
	for (int fd = last + 1; fd < last + 4; fd++)
		CHECK_RESULT(fcntl(fd, F_GETFD), -1);
}

TEST(dial_gives_up_and_leaves_no_descriptor)
{
	run_as_each_caller(dial_full_backlog);
}

/* Enters a network namespace that has only a loopback interface. */
static void use_own_network(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd;

	CHECK_EQ(unshare(CLONE_NEWNET), 0);
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	CHECK_EQ(ioctl(fd, SIOCSIFFLAGS, &request), 0);
	close(fd);
}

TEST(a_tcp_socket_is_never_connected_to_itself)
{
	use_own_network();
	write_file("/proc/sys/net/ipv4/ip_local_port_range", "40000 40000");
	CHECK_EQ(kgo_dial("tcp", "127.0.0.1:40000", KGO_FOREVER), -ECONNREFUSED);
	CHECK_EQ(kgo_dial("tcp", "0.0.0.0:40000", KGO_FOREVER), -ECONNREFUSED);
	CHECK_EQ(kgo_dial("tcp", "[::1]:40000", KGO_FOREVER), -ECONNREFUSED);
	/* No connection remains in TIME_WAIT, which would keep a server from binding the port. */
	CHECK_GE(kgo_listen("tcp", ":40000"), 0);
}

TEST(a_udp_socket_is_never_connected_to_itself)
{
	use_own_network();
	write_file("/proc/sys/net/ipv4/ip_local_port_range", "40000 40001");
	for (int i = 0; i < 32; i++) {
		int fd = kgo_dial("udp", "127.0.0.1:40000", KGO_FOREVER);

		CHECK_EQ(get_local_port(fd), 40001);
		close(fd);
	}
}

/* Returns a listener on @address that drops each SYN, because its backlog is full. */
static int open_unresponsive_listener(const char *address)
{
	int server = kgo_listen("tcp", address);

	CHECK_EQ(listen(server, 0), 0);
	open_connection(server);
	CHECK_RESULT(wait_readable(server, KGO_FOREVER), POLLIN);
	return server;
}

static ssize_t dial_both_versions(int, kgo_time deadline)
{
	return kgo_dial("tcp", "both:999", deadline);
}

static void dial_past_unresponsive_ipv6(void)
{
	size_t file_count = count_open_files();
	int fd = call_run(dial_both_versions, -1, KGO_FOREVER);

	CHECK_RESULT(get_local_address(fd).any.sa_family, AF_INET);
	close(fd);
	CHECK_RESULT(count_open_files(), file_count);
}

TEST(an_unresponsive_address_does_not_block_the_next)
{
	use_own_network();
	use_own_names();
	open_unresponsive_listener("[::1]:999");
	CHECK_GE(kgo_listen("tcp", "127.0.0.1:999"), 0);
	run_as_each_caller(dial_past_unresponsive_ipv6);
}

/* At 250 ms for each unresponsive address, the context would expire first. */
TEST(attempts_are_spaced_by_the_deadline_of_the_context)
{
	char hosts[4 * KIB], *end = hosts;

	use_own_network();
	use_own_names();
	for (int i = 0; i < 200; i++)
		end = stpcpy(end, i < 10 ? "127.0.0.1 both\n" : "127.0.0.2 both\n");
	make_file("/etc/hosts", hosts);
	open_unresponsive_listener("127.0.0.1:999");
	CHECK_GE(kgo_listen("tcp", "127.0.0.2:999"), 0);
	kgo_ctx_swap(create_ctx(nullptr, get_scaled_deadline(2 * KGO_SEC)));
	CHECK_GE(dial_both_versions(-1, KGO_FOREVER), 0);
}

TEST(attempts_alternate_between_ip_versions)
{
	int fd;

	use_own_network();
	use_own_names();
	/* IPv4 comes first, and in this order. Its second address would accept. */
	make_file("/etc/gai.conf", "precedence ::ffff:0:0/96 100\n");
	make_file("/etc/hosts", "127.0.0.1 both\n127.0.0.2 both\n::1 both\n");
	CHECK_GE(kgo_listen("tcp", "127.0.0.2:999"), 0);
	CHECK_GE(kgo_listen("tcp", "[::1]:999"), 0);
	fd = dial_both_versions(-1, KGO_FOREVER);
	CHECK_EQ(get_local_address(fd).any.sa_family, AF_INET6);
}

TEST(an_attempt_continues_after_the_next_has_started)
{
	struct call *call;
	size_t file_count;
	int server;

	use_own_network();
	use_own_names();
	server = open_unresponsive_listener("[::1]:999");
	open_unresponsive_listener("127.0.0.1:999");
	start_runtime(2);
	file_count = count_open_files();
	call = call_start(dial_both_versions, -1, KGO_FOREVER);
	/* The IPv4 attempt: remote port 999, in state SYN_SENT. */
	WAIT_UNTIL(strstr(read_file("/proc/net/tcp"), ":03E7 02"));
	CHECK_EQ(listen(server, 2), 0);
	CHECK_EQ(get_local_address(call_finish(call)).any.sa_family, AF_INET6);
	CHECK_EQ(count_open_files(), file_count + 1);
}

/* Returns the socket of the only name server, which replies to nothing by itself. */
static int use_own_name_server(void)
{
	int server;

	use_own_network();
	use_own_names();
	make_file("/etc/nsswitch.conf", "hosts: dns\n");
	make_file("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
	server = kgo_listen("udp", "127.0.0.1:53");
	CHECK_GE(server, 0);
	return server;
}

/* Answers each pending query with "no such name". Returns the number of queries. */
static int reject_queries(int server)
{
	struct address client = { .len = sizeof(client.storage) };
	unsigned char message[512];
	int count = 0;

	for (ssize_t size;
	     (size = recvfrom(server, message, sizeof(message), 0, &client.any, &client.len)) > 0;
	     count++) {
		message[2] |= 0x80; /* QR: a response */
		message[3] = 0x83; /* RA, and RCODE 3 */
		CHECK_EQ(sendto(server, message, size, 0, &client.any, client.len), size);
	}
	return count;
}

static ssize_t dial_by_name(int, kgo_time deadline)
{
	return kgo_dial("tcp4", "service.test.:999", deadline);
}

static void stop_lookups(void)
{
	check_timeout_and_cancel(dial_by_name, -1);
}

/* run_as_each_caller() also finishes the runtime while the look-ups are pending. */
TEST(a_lookup_obeys_the_deadline_and_the_context_and_leaks_nothing)
{
	int server = use_own_name_server();
	size_t file_count = count_open_files();

	run_as_each_caller(stop_lookups);
	CHECK_GT(count_threads(), 1);
	WAIT_UNTIL(!reject_queries(server) && count_threads() == 1);
	CHECK_EQ(count_open_files(), file_count);
}

TEST(the_stacks_of_finished_lookups_are_unmapped)
{
	long initial_size = read_proc_status("VmSize");

	use_own_names();
	/* Each further arena would map 64 MiB. */
	mallopt(M_ARENA_MAX, 1);
	for (int i = 0; i < 20; i++)
		CHECK_EQ(kgo_dial("tcp", "nobody:80", get_deadline(LONG_TIMEOUT)), -ENOENT);
	CHECK_LT((read_proc_status("VmSize") - initial_size) * KIB, 32 * MIB);
}

static void abandon_lookup_and_deadlock(void *server)
{
	struct call *call = call_start(dial_by_name, -1, KGO_FOREVER);

	CHECK_EQ(wait_readable(*(int *)server, KGO_FOREVER), POLLIN);
	CHECK_EQ(call_finish(call_cancel(call)), -ECANCELED);
	kgo_chan_recv(nullptr, nullptr, KGO_FOREVER);
}

TEST(an_abandoned_lookup_hides_no_deadlock)
{
	int server = use_own_name_server();

	capture_stderr();
	CHECK_EQ(kgo_run(nullptr, abandon_lookup_and_deadlock, &server), -EDEADLK);
	CHECK_GT(reject_queries(server), 0);
}

static void dial_unknown_name(void *)
{
	kgo_ctx_swap(create_ctx(nullptr, KGO_FOREVER));
	CHECK_EQ(dial_by_name(-1, KGO_FOREVER), -ENOENT);
}

/* The delay gives a false report the time to occur. */
static void reject_query_later(void *server)
{
	CHECK_EQ(wait_readable(*(int *)server, KGO_FOREVER), POLLIN);
	sleep_thread(200 * KGO_MS);
	CHECK_EQ(reject_queries(*(int *)server), 1);
}

TEST(waiting_for_a_lookup_is_no_deadlock)
{
	int server = use_own_name_server();
	pid_t child = start_process(reject_query_later, &server);

	CHECK_OK(kgo_run(nullptr, dial_unknown_name, nullptr));
	CHECK_EQ(wait_process(child), 0);
}

#define MAX_LOOKUPS 500
#define DIALERS (MAX_LOOKUPS + 20)

static bool are_dialers_waiting_within_limit(void)
{
	struct kgo_stats stats;

	CHECK_OK(kgo_stats(&stats));
	/* The other four are this thread, the manager and the two reserve threads. */
	return stats.tasks_waiting == DIALERS && count_threads() - stats.threads <= MAX_LOOKUPS + 4;
}

TEST(lookups_beyond_the_limit_wait_for_earlier_ones)
{
	int server = use_own_name_server();
	kgo_wg dialers = {};

	set_socket_option(server, SOL_SOCKET, SO_RCVBUFFORCE, 4 * MIB);
	start_runtime(2);
	spawn_tasks(&dialers, DIALERS, dial_unknown_name);
	WAIT_UNTIL_TIMEOUT(30 * KGO_SEC, are_dialers_waiting_within_limit());
	WAIT_UNTIL_TIMEOUT(30 * KGO_SEC,
			   !reject_queries(server) && !kgo_wg_wait(&dialers, KGO_NOWAIT));
}
