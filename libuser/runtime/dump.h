/* SPDX-License-Identifier: MIT */
#ifndef KGO_RUNTIME_DUMP_H
#define KGO_RUNTIME_DUMP_H

#include "base/compiler.h"

#include <stdint.h>

constexpr int MAX_FILE_NAME_BYTES = 64;
constexpr int CODE_ADDRESS_SIZE = MAX_FILE_NAME_BYTES + sizeof("+0x0123456789abcdef");

int format_code_address(char text[CODE_ADDRESS_SIZE], uintptr_t address);
long dump_tasks(int fd, long max_count);

#endif
