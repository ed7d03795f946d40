// SPDX-License-Identifier: MIT
/* The baseline: an echo server with one thread and no tasks. It runs until it is killed. */

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "server.h"

#define MAX_EVENTS 256

static void add_to_epoll(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	check_call(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

/* With one small request in flight, the reply always fits in the socket buffer. */
static void echo_request(int fd)
{
	char buffer[BUFFER_SIZE];
	ssize_t n = recv(fd, buffer, sizeof(buffer), 0);

	if (n <= 0 || send(fd, buffer, n, MSG_NOSIGNAL) != n)
		close(fd);
}

int main(void)
{
	int listener = listen_on_loopback(),
	    epoll_fd = check_call(epoll_create1(0), "epoll_create1");
	struct epoll_event events[MAX_EVENTS];

	add_to_epoll(epoll_fd, listener);
	print_port(listener);
	for (;;) {
		int n = check_call(TEMP_FAILURE_RETRY(epoll_wait(epoll_fd, events, MAX_EVENTS, -1)),
				   "epoll_wait");

		for (int i = 0; i < n; i++) {
			if (events[i].data.fd == listener)
				add_to_epoll(
					epoll_fd,
					check_call(accept(listener, nullptr, nullptr), "accept"));
			else
				echo_request(events[i].data.fd);
		}
	}
}
