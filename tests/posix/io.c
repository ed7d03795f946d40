// SPDX-License-Identifier: MIT
/* Calls on descriptors, and the sleeps. */

#include "actor.h"

#include <fcntl.h>
#include <poll.h>
#include <stdcountof.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/support/fd_pair.h"
#include "tests/support/pattern.h"
#include "tests/support/procfs.h"
#include "tests/support/sockets.h"

constexpr size_t LARGE_SIZE = 300'001;

static const enum fd_pair_kind stream_kinds[] = { TCP4, UNIX_STREAM, PIPE, FIFO };
static struct fd_pair pair;
static int listener;
static char buffer[LARGE_SIZE];

static long call_read(void *)
{
	return read(pair.in, buffer, 100);
}

static long call_readv(void *)
{
	return readv(pair.in, (struct iovec[]){ { buffer, 0 }, { buffer, 100 } }, 2);
}

static long call_recv(void *flags)
{
	return recv(pair.in, buffer, 100, (long)flags);
}

static long call_write(void *)
{
	return write(pair.out, buffer, sizeof(buffer));
}

static long call_writev(void *)
{
	struct iovec iov[] = { { buffer, 70'000 }, {}, { buffer + 70'000, LARGE_SIZE - 70'000 } };

	return writev(pair.out, iov, countof(iov));
}

static long call_poll(void *)
{
	struct pollfd fds[] = { { .fd = -1, .revents = 1 },
				{ .fd = pair.out, .events = POLLPRI },
				{ .fd = pair.in, .events = POLLIN } };
	int result = poll(fds, countof(fds), -1);

	CHECK(!fds[0].revents && !fds[1].revents && fds[2].revents == (result > 0 ? POLLIN : 0));
	return result;
}

static long call_poll_one(void *)
{
	struct pollfd polled = { .fd = pair.in, .events = POLLIN };
	int result = poll(&polled, 1, -1);

	CHECK_EQ(polled.revents, result > 0 ? POLLIN : 0);
	return result;
}

static long call_select(void *)
{
	struct timeval timeout = { .tv_sec = 1000 };
	fd_set read_set = {}, except_set = {};
	int result;

	FD_SET(pair.in, &read_set);
	FD_SET(pair.in, &except_set);
	result = select(FD_SETSIZE, &read_set, nullptr, &except_set, &timeout);
	CHECK(FD_ISSET(pair.in, &read_set) && FD_ISSET(pair.in, &except_set) == (result < 0));
	CHECK(timeout.tv_sec > 0 && timeout.tv_sec < 1000);
	return result;
}

static long call_epoll_wait(void *)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd = epoll_create1(0);

	CHECK_EQ(epoll_ctl(fd, EPOLL_CTL_ADD, pair.in, &event), 0);
	return epoll_wait(fd, &event, 1, -1);
}

static long call_accept(void *)
{
	return accept(listener, nullptr, nullptr);
}

static long call_nanosleep(void *)
{
	struct timespec duration = { .tv_sec = 1000 };
	int result = nanosleep(&duration, &duration);

	CHECK(duration.tv_sec > 0 && duration.tv_sec < 1000);
	return result;
}

static long call_pause(void *)
{
	return pause();
}

TEST(a_read_parks_until_data_arrives)
{
	static const enum fd_pair_kind kinds[] = { TCP4, UNIX_STREAM, PIPE, FIFO, UDP };

	for (size_t i = 0; i < 2 * countof(kinds); i++) {
		struct actor *actor;

		if (i % 2 == 0)
			pair = fd_pair_open(kinds[i / 2]);
		actor = start_parked_actor(i % 2 ? call_readv : call_read, nullptr);
		CHECK_EQ(write(pair.out, &(char){ 'a' + i }, 1), 1);
		CHECK_EQ(join_actor(actor), 1);
		CHECK_EQ(buffer[0], 'a' + i);
	}
}

TEST(a_read_of_an_eventfd_parks)
{
	struct actor *actor;

	pair.in = eventfd(0, 0);
	actor = start_parked_actor(call_read, nullptr);
	CHECK_EQ(eventfd_write(pair.in, 7), 0);
	CHECK_EQ(join_actor(actor), 8);
	CHECK_EQ(buffer[0], 7);
}

TEST(each_poll_parks_until_a_descriptor_is_ready)
{
	long (*const calls[])(void *) = { call_poll, call_poll_one, call_select, call_epoll_wait };

	pair = fd_pair_open(TCP4);
	for (size_t i = 0; i < countof(calls); i++) {
		struct actor *actor = start_parked_actor(calls[i], nullptr);

		write_test_byte(pair.out);
		CHECK_EQ(join_actor(actor), 1);
		drain_fd(pair.in, 1);
	}
}

TEST(a_large_write_parks_and_writes_everything)
{
	static char received[LARGE_SIZE];

	pattern_write(buffer, 0, sizeof(buffer));
	for (size_t i = 0; i < 2 * countof(stream_kinds); i++) {
		struct actor *actor;

		pair = fd_pair_open(stream_kinds[i / 2]);
		actor = start_parked_actor(i % 2 ? call_writev : call_write, nullptr);
		for (ssize_t done = 0, size; done < (ssize_t)LARGE_SIZE; done += size) {
			size = read(pair.in, received + done, LARGE_SIZE - done);
			CHECK_GT(size, 0);
		}
		CHECK_EQ(join_actor(actor), LARGE_SIZE);
		pattern_check(received, 0, sizeof(received));
	}
}

static long fill_pipe_bytewise(void *)
{
	for (int remaining = fcntl(pair.out, F_SETPIPE_SZ, getpagesize()); remaining; remaining--)
		CHECK_EQ(write(pair.out, "", 1), 1);
	return 0;
}

TEST(a_pipe_takes_small_writes_up_to_its_capacity)
{
	pair = fd_pair_open(PIPE);
	CHECK_EQ(run_actor(fill_pipe_bytewise, nullptr), 0);
}

TEST(a_nonblocking_call_does_not_wait)
{
	for (size_t i = 0; i < countof(stream_kinds); i++) {
		struct actor *actor;
		long size;

		pair = fd_pair_open(stream_kinds[i]);
		set_nonblocking(pair.in, true);
		set_nonblocking(pair.out, true);
		CHECK_EQ(run_actor(call_read, nullptr), -EAGAIN);
		size = run_actor(call_write, nullptr);
		CHECK(size > 0 && size < (long)LARGE_SIZE);
		/* The mode is not cached. */
		set_nonblocking(pair.in, false);
		drain_fd(pair.in, size);
		actor = start_actor(call_read, nullptr);
		wait_until_blocked();
		write_test_byte(pair.out);
		CHECK_EQ(join_actor(actor), 1);
		fd_pair_close(pair);
	}
	listener = open_listener(AF_INET, 1);
	set_nonblocking(listener, true);
	CHECK_EQ(run_actor(call_accept, nullptr), -EAGAIN);
}

static void set_timeout(int fd, int option, kgo_time timeout)
{
	struct timeval value = { timeout / KGO_SEC, timeout % KGO_SEC / KGO_US };

	CHECK_EQ(setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)), 0);
}

TEST(a_socket_timeout_ends_the_call)
{
	struct timespec earliest;
	long size;

	pair = fd_pair_open(UNIX_STREAM);
	listener = open_listener(AF_INET, 1);
	set_timeout(pair.out, SO_SNDTIMEO, 10 * KGO_MS);
	set_timeout(listener, SO_RCVTIMEO, 10 * KGO_MS);
	size = run_actor(call_write, nullptr);
	CHECK(size > 0 && size < (long)LARGE_SIZE);
	CHECK_EQ(run_actor(call_write, nullptr), -EAGAIN);
	CHECK_EQ(run_actor(call_accept, nullptr), -EAGAIN);
	/* Linux counts this timeout in ticks, and may end it one early. */
	earliest = get_time_after(CLOCK_MONOTONIC, 15 * KGO_MS);
	pair = fd_pair_open(UNIX_STREAM);
	set_timeout(pair.in, SO_RCVTIMEO, 30 * KGO_MS);
	CHECK_EQ(run_actor(call_read, nullptr), -EAGAIN);
	check_time_has_passed(CLOCK_MONOTONIC, earliest);
}

TEST(a_receive_obeys_waitall_and_the_low_water_mark)
{
	struct actor *actor;

	pair = fd_pair_open(TCP4);
	CHECK_EQ(write(pair.out, buffer, 40), 40);
	actor = start_parked_actor(call_recv, (void *)MSG_WAITALL);
	CHECK_EQ(write(pair.out, buffer, 70), 70);
	CHECK_EQ(join_actor(actor), 100);

	set_socket_option(pair.in, SOL_SOCKET, SO_RCVLOWAT, 20);
	actor = start_actor(call_read, nullptr);
	wait_until_blocked();
	CHECK_EQ(write(pair.out, buffer, 25), 25);
	CHECK_EQ(join_actor(actor), 35);

	pair = fd_pair_open(UDP);
	write_test_byte(pair.out);
	CHECK_EQ(run_actor(call_recv, (void *)MSG_WAITALL), 1);
}

TEST(a_shutdown_ends_a_wait)
{
	static const enum fd_pair_kind kinds[] = { TCP4, UNIX_DATAGRAM };
	struct actor *actor;

	for (size_t i = 0; i < countof(kinds); i++) {
		pair = fd_pair_open(kinds[i]);
		actor = start_parked_actor(call_read, nullptr);
		CHECK_EQ(shutdown(pair.in, SHUT_RD), 0);
		CHECK_EQ(join_actor(actor), 0);
	}
	listener = open_listener(AF_INET, 1);
	actor = start_parked_actor(call_accept, nullptr);
	CHECK_EQ(shutdown(listener, SHUT_RDWR), 0);
	CHECK_EQ(close(listener), 0);
	CHECK_EQ(join_actor(actor), -EINVAL);
}

TEST(a_wait_keeps_its_file_when_the_descriptor_is_reused)
{
	static const enum fd_pair_kind kinds[] = { TCP4, UDP, PIPE };

	for (size_t i = 0; i < countof(kinds); i++) {
		struct fd_pair other = fd_pair_open(kinds[i]);
		struct actor *actor;
		size_t file_count;

		pair = fd_pair_open(kinds[i]);
		actor = start_parked_actor(call_read, nullptr);
		file_count = count_open_files();
		CHECK_EQ(dup2(other.in, pair.in), pair.in);
		CHECK_EQ(write(other.out, "other", 5), 5);
		wait_until_parked(1);
		CHECK_EQ(write(pair.out, "own", 3), 3);
		CHECK_EQ(join_actor(actor), 3);
		CHECK_EQ(count_open_files(), file_count);
	}
}

TEST(a_write_to_a_closed_peer_raises_sigpipe)
{
	static const enum fd_pair_kind kinds[] = { UNIX_STREAM, PIPE };

	install_counting_handler(SIGPIPE, 0);
	for (size_t i = 0; i < countof(kinds); i++) {
		pair = fd_pair_open(kinds[i]);
		close(pair.in);
		CHECK_EQ(run_actor(call_write, nullptr), -EPIPE);
		CHECK_EQ(handler_call_count, i + 1);
		CHECK_NE(handler_thread, pthread_self());
	}
}

TEST(a_handler_without_restart_interrupts_each_call)
{
	long (*const calls[])(void *) = { call_read,	   call_recv,	   call_accept,
					  call_poll,	   call_poll_one,  call_select,
					  call_epoll_wait, call_nanosleep, call_pause };
	struct actor *actor;
	long size;

	pair = fd_pair_open(UNIX_STREAM);
	listener = open_listener(AF_INET, 1);
	install_counting_handler(SIGUSR1, 0);
	for (size_t i = 0; i < countof(calls); i++) {
		actor = start_parked_actor(calls[i], nullptr);
		interrupt_actor(actor);
		CHECK_EQ(join_actor(actor), -EINTR);
	}
	actor = start_parked_actor(call_write, nullptr);
	interrupt_actor(actor);
	size = join_actor(actor);
	CHECK(size > 0 && size < (long)LARGE_SIZE);
}

TEST(a_handler_with_restart_interrupts_only_polls_sleeps_and_timeouts)
{
	long (*const calls[])(void *) = { call_read, call_poll, call_nanosleep };
	struct actor *actor;

	pair = fd_pair_open(TCP4);
	install_counting_handler(SIGUSR1, SA_RESTART);
	actor = start_parked_actor(call_read, nullptr);
	interrupt_actor(actor);
	wait_until_parked(1);
	write_test_byte(pair.out);
	CHECK_EQ(join_actor(actor), 1);

	set_timeout(pair.in, SO_RCVTIMEO, LONG_TIMEOUT);
	for (size_t i = 0; i < countof(calls); i++) {
		actor = start_parked_actor(calls[i], nullptr);
		interrupt_actor(actor);
		CHECK_EQ(join_actor(actor), -EINTR);
	}
}

TEST(each_connection_ends_one_accept)
{
	struct actor *actors[8];

	listener = open_listener(AF_INET, countof(actors));
	for (size_t i = 0; i < countof(actors); i++)
		actors[i] = start_actor(call_accept, nullptr);
	for (size_t i = 0; i < countof(actors); i++) {
		wait_until_parked(countof(actors) - i);
		open_connection(listener);
	}
	for (size_t i = 0; i < countof(actors); i++)
		CHECK_GE(join_actor(actors[i]), 0);
}

static long call_connect(void *arg)
{
	struct address *address = arg;
	int fd = socket(address->any.sa_family, SOCK_STREAM, 0);
	int result = connect(fd, &address->any, address->len), saved_errno = errno;

	CHECK(!is_nonblocking(fd));
	errno = saved_errno;
	if (result)
		return result;
	CHECK(connect(fd, &address->any, address->len) && errno == EISCONN);
	return 0;
}

TEST(connect_reports_the_result_and_keeps_the_mode)
{
	struct address address = get_local_address(open_bound_socket(AF_INET, SOCK_STREAM));
	struct actor *actor;

	CHECK_EQ(run_actor(call_connect, &address), -ECONNREFUSED);
	address = get_local_address(open_listener(AF_INET, 1));
	CHECK_EQ(run_actor(call_connect, &address), 0);

	listener = open_listener(AF_UNIX, 0);
	address = get_local_address(listener);
	open_connection(listener);
	actor = start_actor(call_connect, &address);
	wait_until_blocked();
	CHECK_GE(call_accept(nullptr), 0);
	CHECK_GE(call_accept(nullptr), 0);
	CHECK_EQ(join_actor(actor), 0);
}

static long check_bad_arguments(void *)
{
	struct pollfd closed = { .fd = 999, .events = POLLIN };
	fd_set set = {};

	FD_SET(closed.fd, &set);
	pair = fd_pair_open(PIPE);
	CHECK(read(closed.fd, buffer, 1) < 0 && errno == EBADF);
	CHECK(read(pair.out, buffer, 1) < 0 && errno == EBADF);
	CHECK(recv(pair.in, buffer, 1, 0) < 0 && errno == ENOTSOCK);
	CHECK(accept(open_bound_socket(AF_INET, SOCK_STREAM), nullptr, nullptr) < 0 &&
	      errno == EINVAL);
	CHECK(read(socket(AF_INET, SOCK_STREAM, 0), buffer, 1) < 0 && errno == ENOTCONN);
	CHECK(poll(&closed, 1, -1) == 1 && closed.revents == POLLNVAL);
	closed.fd = dup(pair.in);
	set = (fd_set){};
	FD_SET(closed.fd, &set);
	close(closed.fd);
	CHECK(select(closed.fd + 1, &set, nullptr, nullptr, nullptr) < 0 && errno == EBADF);
	CHECK(nanosleep(&(struct timespec){ .tv_nsec = KGO_SEC }, nullptr) < 0 && errno == EINVAL);
	errno = EDOM;
	CHECK(write(pair.out, "a", 1) == 1 && read(pair.in, buffer, 9) == 1 && errno == EDOM);
	CHECK_EQ(read(pattern_create_file(LARGE_SIZE), buffer, LARGE_SIZE), LARGE_SIZE);
	return 0;
}

TEST(errors_are_those_of_the_system_calls)
{
	CHECK_EQ(run_actor(check_bad_arguments, nullptr), 0);
}

static long check_timeouts(void *)
{
	struct timespec end = get_time_after(CLOCK_MONOTONIC, 4 * SHORT_DELAY);
	struct timeval timeout = { .tv_usec = SHORT_DELAY / KGO_US };
	fd_set set = {};

	pair = fd_pair_open(PIPE);
	FD_SET(pair.in, &set);
	CHECK_EQ(usleep(SHORT_DELAY / KGO_US), 0);
	CHECK_EQ(poll(nullptr, 0, SHORT_DELAY / KGO_MS), 0);
	CHECK_EQ(epoll_wait(epoll_create1(0), &(struct epoll_event){}, 1, SHORT_DELAY / KGO_MS), 0);
	CHECK_EQ(select(pair.in + 1, &set, nullptr, nullptr, &timeout), 0);
	CHECK(!FD_ISSET(pair.in, &set) && !timeout.tv_sec && !timeout.tv_usec);
	check_time_has_passed(CLOCK_MONOTONIC, end);
	return 0;
}

TEST(a_timeout_is_never_early)
{
	CHECK_EQ(run_actor(check_timeouts, nullptr), 0);
}

static long sleep_for_an_hour_of_real_time(void *)
{
	struct timespec end = get_time_after(CLOCK_REALTIME, LONG_TIMEOUT);

	return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, nullptr);
}

static void step_clock(kgo_time step)
{
	struct timespec time = get_time_after(CLOCK_REALTIME, step);

	CHECK_EQ(clock_settime(CLOCK_REALTIME, &time), 0);
}

TEST(an_absolute_sleep_follows_a_change_of_the_time)
{
	struct actor *actor;

	/* Only a guest has the module. */
	CHECK_EQ(access(DEVICE, F_OK), 0);
	actor = start_parked_actor(sleep_for_an_hour_of_real_time, nullptr);
	step_clock(LONG_TIMEOUT);
	CHECK_EQ(join_actor(actor), 0);
	step_clock(-LONG_TIMEOUT);
}

TEST(a_partial_transfer_ends_after_any_handler_and_leaves_a_reset_for_the_next_call)
{
	struct actor *actor;

	install_counting_handler(SIGUSR1, SA_RESTART);
	for (size_t i = 0; i < countof(stream_kinds); i++) {
		pair = fd_pair_open(stream_kinds[i]);
		actor = start_parked_actor(call_write, nullptr);
		interrupt_actor(actor);
		CHECK_GT(join_actor(actor), 0);
	}
	pair = fd_pair_open(TCP4);
	CHECK_EQ(write(pair.out, buffer, 10), 10);
	actor = start_parked_actor(call_recv, (void *)MSG_WAITALL);
	setsockopt(pair.out, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = true },
		   sizeof(struct linger));
	close(pair.out);
	CHECK_EQ(join_actor(actor), 10);
	CHECK_EQ(run_actor(call_read, nullptr), -ECONNRESET);
}

static long connect_pair(void *arg)
{
	struct address *address = arg;

	return connect(pair.out, &address->any, address->len);
}

TEST(a_shutdown_aborts_a_connection_attempt)
{
	struct address address;
	struct actor *actor;

	listener = open_listener(AF_INET, 0);
	address = get_local_address(listener);
	open_connection(listener);
	CHECK_EQ(poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, -1), 1);
	pair.out = socket(AF_INET, SOCK_STREAM, 0);
	actor = start_parked_actor(connect_pair, &address);
	shutdown(pair.out, SHUT_RDWR);
	CHECK_EQ(join_actor(actor), -ECONNRESET);
}

TEST(a_fifo_without_a_writer_is_at_its_end)
{
	char path[64];

	snprintf(path, sizeof(path), "/tmp/fifo-%d", getpid());
	CHECK_EQ(mkfifo(path, 0600), 0);
	pair.in = open(path, O_RDONLY | O_NONBLOCK);
	unlink(path);
	set_nonblocking(pair.in, false);
	CHECK_EQ(run_actor(call_read, nullptr), 0);
}

TEST(a_read_parks_on_the_descriptor_of_a_closed_stream)
{
	int old_fd = pair.in = pattern_create_file(100);
	struct actor *actor;

	CHECK_EQ(run_actor(call_read, nullptr), 100);
	fclose(fdopen(old_fd, "r"));
	pair = fd_pair_open(PIPE);
	CHECK_EQ(pair.in, old_fd);
	actor = start_parked_actor(call_read, nullptr);
	write_test_byte(pair.out);
	CHECK_EQ(join_actor(actor), 1);
}
