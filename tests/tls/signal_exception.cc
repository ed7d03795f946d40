// SPDX-License-Identifier: MIT
/* The part of thread_state.c that needs C++. */
#include <signal.h>

#include "tests/tls/signal_exception.h"

static void throw_signal_number(int signo)
{
	throw signo;
}

void block_by_exception(int signo)
{
	/* libc declares raise() noexcept. */
	int (*volatile raise_signal)(int) = raise;

	signal(signo, throw_signal_number);
	try {
		raise_signal(signo);
	} catch (int) {
		signal(signo, SIG_DFL);
	}
}
