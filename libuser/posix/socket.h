/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_SOCKET_H
#define KGO_POSIX_SOCKET_H

#include <sys/socket.h>

#include "posix/descriptor.h"

int socket_get_int_option(int fd, int option);
void socket_load_timeout(struct descriptor_call *call, enum io_direction direction);
ssize_t socket_receive(int fd, void *buffer, size_t size);
ssize_t socket_send(int fd, const void *buffer, size_t size, int flags);
ssize_t socket_transfer_like_blocking(int fd, enum io_direction direction, struct msghdr *message,
				      int flags);

#endif
