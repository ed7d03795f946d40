/* SPDX-License-Identifier: MIT */
/* The reference count of the kgo module, and unloading and loading it. */
#ifndef KGO_TEST_MODULE_H
#define KGO_TEST_MODULE_H

/*
 * Waits until the module's reference count is 0 and debugfs lists no process. The module releases
 * the state of a process asynchronously, after the process has exited. The caller must not have
 * spawned a task, since its address space would then hold a reference.
 */
void module_check_unused(void);

/* Makes cleanup_run() load the module again. Call this before module_unload(). */
void module_prepare_unloading(void);

/* Returns 0, or the positive errno of delete_module(). */
int module_unload(void);

/* Loads the module from the path in $KGO_MODULE. */
void module_reload(void);

#endif
