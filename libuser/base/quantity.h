/* SPDX-License-Identifier: MIT */
#ifndef KGO_BASE_QUANTITY_H
#define KGO_BASE_QUANTITY_H

#include <stdint.h>

int64_t quantity_parse_count(const char *text);
int64_t quantity_parse_size(const char *text);

#endif
