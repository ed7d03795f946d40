// SPDX-License-Identifier: MIT
/* The destructors of a virtual thread, which libc would run only as a kernel thread exits. */

#include <dlfcn.h>
#include <limits.h>

#include "posix/keys.h"

/* That of a deleted key stays, but such a key has no value. */
static void (*destructors[PTHREAD_KEYS_MAX])(void *value);
static pthread_key_t key_limit;
/* libc's function for the destructors of C++'s thread_local variables. */
static void (*call_tls_destructors)(void);

[[gnu::constructor]] static void find_tls_destructors(void)
{
	call_tls_destructors = dlsym(RTLD_DEFAULT, "__call_tls_dtors");
}

int wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *value))
{
	int err = pthread_key_create(key, destructor);
	pthread_key_t limit;

	if (err)
		return err;
	kgo_store(destructors[*key], destructor);
	do
		limit = kgo_load(key_limit);
	while (limit <= *key && !kgo_cas(key_limit, limit, *key + 1));
	return 0;
}

WRAPPER int wrap___pthread_key_create(pthread_key_t *key, void (*destructor)(void *value))
{
	return wrap_pthread_key_create(key, destructor);
}

/* Clears each key, and with @destroys calls its destructor. Returns whether any had a value. */
static bool clear_keys(bool destroys)
{
	bool found_value = false;

	for (pthread_key_t key = 0; key < kgo_load(key_limit); key++) {
		void *value = pthread_getspecific(key);

		if (!value)
			continue;
		found_value = true;
		pthread_setspecific(key, nullptr);
		if (destroys && destructors[key])
			destructors[key](value);
	}
	return found_value;
}

/* Runs the caller's destructors in libc's order, and leaves no key set. */
void run_thread_destructors(void)
{
	int round = 0;

	if (unlikely(!call_tls_destructors))
		find_tls_destructors();
	/* A key's destructor may register another, which must not pass to the next user of the TCB. */
	do
		call_tls_destructors();
	while (clear_keys(round++ < PTHREAD_DESTRUCTOR_ITERATIONS));
}
