/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_SLEEP_H
#define KGO_POSIX_SLEEP_H

#include "posix/wrapper.h"

void sleep_before_retry(unsigned int *attempt_count);
WRAPPER int wrap_nanosleep(const struct timespec *duration, struct timespec *remaining);

#endif
