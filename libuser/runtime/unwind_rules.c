// SPDX-License-Identifier: MIT
/*
 * Gives the module the rules by which it unwinds a stack before it trims it; see kmod/mm/unwind.c.
 * After unwind_rules_init(), only the manager calls these functions.
 */

#include <link.h>
#include <pthread.h>

#include "runtime/unwind_rules.h"
#include "base/call_frame.h"
#include "base/loader_lock.h"
#include "core/device.h"

/* The call in arch_first_return() returns to at most this offset in it. */
constexpr uintptr_t MAX_FIRST_RETURN_OFFSET = 5;

/* Held across fork(), since libc does not release the lock of dl_iterate_phdr() in the child. */
static pthread_mutex_t iteration_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *loader_lock;
static unsigned long long unload_count;

static void lock_iteration(void)
{
	pthread_mutex_lock(&iteration_lock);
}

static void unlock_iteration(void)
{
	pthread_mutex_unlock(&iteration_lock);
}

[[gnu::constructor]] static void unwind_rules_install_fork_handlers(void)
{
	pthread_atfork(lock_iteration, unlock_iteration, unlock_iteration);
}

void unwind_rules_init(void)
{
	loader_lock = loader_lock_find();
}

/*
 * No object can be unloaded while @visit runs. Returns false if another thread holds the loader's lock:
 * that may be in a callback of the program's, which can wait for the manager.
 */
static bool try_iterate_objects(int (*visit)(struct dl_phdr_info *, size_t, void *), void *arg)
{
	bool is_locked;

	lock_iteration();
	is_locked = loader_lock && !pthread_mutex_trylock(loader_lock);
	if (is_locked) {
		dl_iterate_phdr(visit, arg);
		pthread_mutex_unlock(loader_lock);
	}
	unlock_iteration();
	return is_locked;
}

static int find_rule_in_object(struct dl_phdr_info *object, size_t, void *arg)
{
	struct kgo_unwind_rule *rule = arg;

	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    rule->pc - 1 - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
			*rule = call_frame_find_rule(rule->pc);
			return true;
		}
	}
	return false;
}

/* @pc may be any word of a stack. Returns whether its rule has been added. */
bool unwind_rules_add(uintptr_t pc)
{
	struct kgo_unwind_rule rule = { .pc = pc };

	if (pc == KGO_SWITCH_PC) {
		rule.type = KGO_UNWIND_FROM_SP;
		rule.cfa_offset = sizeof(struct arch_frame);
		rule.pc_offset = rule.cfa_offset - ARCH_FRAME_PC_OFFSET;
		rule.fp_offset = rule.cfa_offset - ARCH_FRAME_FP_OFFSET;
	} else if (pc - (uintptr_t)arch_first_return <= MAX_FIRST_RETURN_OFFSET) {
		rule.type = KGO_UNWIND_OUTERMOST;
	} else if (!try_iterate_objects(find_rule_in_object, &rule)) {
		return false;
	}
	return !device_ioctl(KGO_IOC_ADD_UNWIND_RULE, (uintptr_t)&rule);
}

static int read_unload_count(struct dl_phdr_info *object, size_t, void *)
{
	unload_count = object->dlpi_subs;
	return true;
}

/*
 * Drops all rules if an object may have been unloaded, since another may now have its addresses.
 * Returns whether it has dropped them.
 */
bool unwind_rules_drop_stale(void)
{
	unsigned long long old_count = unload_count;

	if (try_iterate_objects(read_unload_count, nullptr) && unload_count == old_count)
		return false;
	device_command(KGO_IOC_CLEAR_UNWIND_RULES, 0);
	return true;
}
