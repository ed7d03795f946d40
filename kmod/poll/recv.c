// SPDX-License-Identifier: GPL-2.0
/*
 * Receives from a socket on behalf of a G that polls it. This saves the G one read() before the
 * wait and one after it.
 */

#include <linux/uaccess.h>
#include <net/af_unix.h>
#include <net/inet_connection_sock.h>
#include <net/sock.h>
#include <net/tcp_states.h>

#include "kmod/poll/recv.h"

/*
 * Returns true for a TCP socket without an upper layer protocol or SO_RCVLOWAT, or a Unix stream
 * socket, that is not listening. These retain data whose copy faulted, and poll as readable exactly
 * when a read would not block.
 */
bool kgo_recv_is_supported(struct file *file)
{
	struct socket *socket = sock_from_file(file);
	struct sock *sk = socket ? socket->sk : NULL;

	if (!sk || sk->sk_type != SOCK_STREAM || READ_ONCE(sk->sk_state) == TCP_LISTEN)
		return false;
	if (sk->sk_family == AF_INET || sk->sk_family == AF_INET6)
		return sk->sk_protocol == IPPROTO_TCP && !inet_csk_has_ulp(sk) &&
		       READ_ONCE(sk->sk_rcvlowat) <= 1;
	return sk->sk_family == AF_UNIX;
}

/* @file has passed kgo_recv_is_supported(). */
bool kgo_recv_blocks_without_timeout(struct file *file)
{
	struct sock *sk = sock_from_file(file)->sk;

	return !(READ_ONCE(file->f_flags) & O_NONBLOCK) && READ_ONCE(sk->sk_rcvlowat) <= 1 &&
	       READ_ONCE(sk->sk_rcvtimeo) == MAX_SCHEDULE_TIMEOUT;
}

/* The holder of the socket's lock may be blocked in a page fault for an unbounded time. */
static bool kgo_socket_is_locked(struct sock *sk)
{
	if (sk->sk_family == AF_UNIX)
		return mutex_is_locked(&unix_sk(sk)->iolock);
	/* The result is only a hint: sock_recvmsg() takes the lock itself. */
	return data_race(sock_owned_by_user_nocheck(sk));
}

/*
 * Receives up to @len bytes into @buf, and returns their number or a negative errno. The caller
 * owns a P and must not block in a page fault. So if @buf is not resident or the socket is locked,
 * this returns -EAGAIN, and the G repeats the read on its own thread.
 */
int kgo_recv_nowait(struct file *file, void __user *buf, u32 len)
{
	struct msghdr msg = {};
	int received;

	if (kgo_socket_is_locked(sock_from_file(file)->sk))
		return -EAGAIN;
	if (!access_ok(buf, len))
		return -EFAULT;
	iov_iter_ubuf(&msg.msg_iter, READ, buf, len);
	pagefault_disable();
	received = sock_recvmsg(sock_from_file(file), &msg, MSG_DONTWAIT);
	pagefault_enable();
	return received == -EFAULT ? -EAGAIN : received;
}
