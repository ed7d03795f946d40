/* SPDX-License-Identifier: MIT */
#ifndef KGO_BASE_ADDRESS_SPACE_H
#define KGO_BASE_ADDRESS_SPACE_H

bool address_space_is_scarce(void);

#endif
