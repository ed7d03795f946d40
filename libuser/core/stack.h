/* SPDX-License-Identifier: MIT */
#ifndef KGO_CORE_STACK_H
#define KGO_CORE_STACK_H

#include "core/g.h"

/* In ascending order: the guard region is [@guard, @bottom), and the stack is [@bottom, @top). */
struct stack_bounds {
	char *guard, *bottom, *top;
};

size_t stack_class_to_size(unsigned int size_class);
unsigned int stack_size_to_class(size_t size);
void stacks_init(size_t tcb_size);
bool stacks_release_reserve_page(void);
void stacks_unmap(void);
bool stacks_handle_execution_fault(const char *address);
struct stack_bounds stack_get_bounds(const struct g *g);
void stacks_populate(struct g *const *gs, uint32_t count);
void stack_remap(const struct g *g);
int stacks_grow(unsigned int size_class, uint32_t *first);
void stacks_sort(uint32_t *indexes, size_t count);
struct kgo_compact stacks_compact(const uint32_t *indexes, size_t count, uint32_t flags);
void stacks_discard(const uint32_t *indexes, size_t count);

#endif
