/* SPDX-License-Identifier: MIT */
/* What the servers in C share. server.go does the same: change them together. */
#ifndef BENCH_SERVER_H
#define BENCH_SERVER_H

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#define BUFFER_SIZE 1024

static inline int check_call(int result, const char *call)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", call);
	return result;
}

static inline int listen_on_loopback(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = check_call(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1;

	check_call(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "setsockopt");
	check_call(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	check_call(listen(fd, SOMAXCONN), "listen");
	return fd;
}

/* The driver reads to the end of the output, and then starts the client. */
static inline void print_port(int listener)
{
	struct sockaddr_in address;
	socklen_t size = sizeof(address);

	if (getsockname(listener, (struct sockaddr *)&address, &size))
		err(EXIT_FAILURE, "getsockname");
	printf("%d", ntohs(address.sin_port));
	fclose(stdout);
}

#endif
