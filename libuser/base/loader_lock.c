// SPDX-License-Identifier: MIT
/*
 * Finds the recursive mutex that dl_iterate_phdr() holds while it runs a callback. In a dynamic program
 * it is an undescribed field of _rtld_global: the one whose count a nested call increments.
 */

#include <link.h>
#include <unistd.h>

#include "base/loader_lock.h"
#include "base/compiler.h"
#include "base/libc_symbol.h"

DECLARE_STATIC_LIBC_SYMBOL(_dl_load_write_lock);

struct lock_search {
	char *cursor, *end; /* in _rtld_global */
	unsigned int outer_count; /* of the mutex at @cursor, before the nested call */
};

static int check_count_increment(struct dl_phdr_info *, size_t, void *arg)
{
	struct lock_search *search = arg;
	pthread_mutex_t *mutex = (pthread_mutex_t *)search->cursor;

	return kgo_load(mutex->__data.__count) == search->outer_count + 1 ? 1 : -1;
}

/* Returns 1 if it has moved the cursor to the mutex, or else -1. */
static int search_owned_mutexes(struct dl_phdr_info *, size_t, void *arg)
{
	struct lock_search *search = arg;
	pid_t tid = gettid();

	for (; search->cursor + sizeof(pthread_mutex_t) <= search->end;
	     search->cursor += alignof(pthread_mutex_t)) {
		pthread_mutex_t *mutex = (pthread_mutex_t *)search->cursor;

		search->outer_count = kgo_load(mutex->__data.__count);
		if (kgo_load(mutex->__data.__owner) == tid &&
		    dl_iterate_phdr(check_count_increment, search) > 0)
			return 1;
	}
	return -1;
}

/* Returns the mutex, or nullptr if libc has none of that form. */
pthread_mutex_t *loader_lock_find(void)
{
	struct lock_search search;
	const Elf64_Sym *symbol;
	Dl_info info;

	if (libc_is_static())
		return (void *)_dl_load_write_lock;
	search.cursor = dlsym(RTLD_DEFAULT, "_rtld_global");
	if (!dladdr1(search.cursor, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
		return nullptr;
	search.end = search.cursor + symbol->st_size;
	return dl_iterate_phdr(search_owned_mutexes, &search) > 0 ? (void *)search.cursor : nullptr;
}
