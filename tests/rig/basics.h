/* SPDX-License-Identifier: MIT */
/* Userspace implementations of the kernel's types, arithmetic, atomics and error pointers. */
#ifndef RIG_BASICS_H
#define RIG_BASICS_H

#include <errno.h>
#include <limits.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "arch.h"

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 s64;

#define U32_MAX 0xffffffffU
#define U64_MAX 0xffffffffffffffffULL
#define BIT(bit) (1UL << (bit))
#define __ffs(word) ((unsigned long)__builtin_ctzl(word))
#define for_each_set_bit(bit, word, size) \
	for ((bit) = 0; ((bit) += __builtin_ctzl((*(word) | BIT(size)) >> (bit))) < (size); (bit)++)

#define __user
#define __init
#define __exit
#define __releases(lock)
#define __must_hold(lock)
#define ____cacheline_aligned __attribute__((aligned(64)))
#define container_of(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))

#define min_t(type, a, b) \
	({ \
		type min_a__ = (a), min_b__ = (b); \
		min_a__ < min_b__ ? min_a__ : min_b__; \
	})
#define max_t(type, a, b) \
	({ \
		type max_a__ = (a), max_b__ = (b); \
		max_a__ > max_b__ ? max_a__ : max_b__; \
	})
#define min(a, b) min_t(typeof((a) + (b)), a, b)
#define max(a, b) max_t(typeof((a) + (b)), a, b)
#define clamp_t(type, value, low, high) min_t(type, max_t(type, value, low), high)
#define check_sub_overflow __builtin_sub_overflow
#define reciprocal_scale(value, range) ((u64)(value) * (range) >> 32)
#define array_index_nospec(index, size) (index)
#define get_random_u32() ((u32)random() << 1)

#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define smp_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define smp_store_release(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define smp_mb arch_fence
#define cpu_relax arch_relax
#define cmpxchg __sync_val_compare_and_swap
#define atomic_read(p) READ_ONCE(*(p))
#define test_and_set_bit(bit, p) (__atomic_fetch_or(p, 1UL << (bit), __ATOMIC_SEQ_CST) >> (bit) & 1)

static inline void test_and_clear_bit(int bit, unsigned long *word)
{
	__atomic_fetch_and(word, ~(1UL << bit), __ATOMIC_SEQ_CST);
}

#define ERR_PTR(err) ((void *)(long)(err))
#define PTR_ERR(ptr) ((long)(ptr))
#define IS_ERR(ptr) ((unsigned long)(ptr) > -4096UL)
#define PTR_ERR_OR_ZERO(ptr) (IS_ERR(ptr) ? PTR_ERR(ptr) : 0)

#endif
