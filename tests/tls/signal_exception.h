/* SPDX-License-Identifier: MIT */
#ifndef KGO_TESTS_TLS_SIGNAL_EXCEPTION_H
#define KGO_TESTS_TLS_SIGNAL_EXCEPTION_H

#include <sys/cdefs.h>

__BEGIN_DECLS

/* Leaves a handler of @signo by an exception, so that the signal stays blocked. */
void block_by_exception(int signo);

__END_DECLS

#endif
