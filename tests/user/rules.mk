# SPDX-License-Identifier: MIT
# What single test programs need from the linker, and `make test-programs`.

LDLIBS_compaction_race_test := -luring
LDLIBS_stack_pages_test := -luring
LDLIBS_tcb_layout_test := -Wl,--wrap=dlsym
LDLIBS_teardown_test := -Wl,--wrap=test_fail
LDLIBS_timer_free_test := -Wl,--wrap=malloc,--wrap=free
LDLIBS_uring_test := -luring
LDLIBS_worker_exit_test := -luring

# The wrappers replace malloc(), so they stay out of the archive that every program links.
$(O)/tests/runtime/alloc_failure_test: $(call objects,tests/user/runtime/alloc_wrappers.c)
LDLIBS_alloc_failure_test := -Wl,--wrap=mmap,--wrap=pthread_create

$(O)/tests/runtime/dlopen_test: $(O)/libkgo.so
$(O)/tests/task/compaction_policy_test: | $(O)/bin/kgo $(O)/toolchain/plugin-initial-exec.so

LDLIBS_jemalloc_test := -ljemalloc
LDLIBS_lmdb_test := -llmdb
LDLIBS_openssl_test := -lssl -lcrypto
LDLIBS_tls_server_test := -lssl -lcrypto
LDLIBS_python_test = $(shell $(PKG_CONFIG) --libs python3-embed)
$(call objects,tests/user/libraries/python_test.c): KGO_CPPFLAGS += \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I python3-embed))

$(O)/tests/sched/thread_exhaustion_test: $(call objects,tests/user/sched/function_static.cc)
LDLIBS_thread_exhaustion_test := -lhiredis -lstdc++

# Third-party programs and libraries on libkgo-posix.

program_tests := $(filter $(O)/tests/programs/%,$(c_tests))

$(program_tests): | tool lib
LDLIBS_mariadb_test := -lmariadb
LDLIBS_linked_posix_test = -lcurl -lhiredis $(O)/$(posix_soname) '-Wl,-rpath,$$ORIGIN/../..'

.PHONY: test-programs

test-programs:
	@tools/deps build vm test tool
	@+$(build) $(program_tests)
	@tools/kgo-vm --kernel '$(KERNEL)' --cpus '$(CPUS)' --memory 4G --timeout 1h \
		--env KGO_TEST_FULL_SIZE=1 --env 'KGO_TEST_CPUS=$(CPUS)' \
		tests/run-in-guest $(program_tests) -- $(T) </dev/null

# clang cannot turn stack probes off for one function.
$(call objects,tests/user/task/stack_test.c): KGO_CFLAGS += \
	$(if $(with_gcc),,-fno-stack-clash-protection)

LDLIBS_executable_stack_test := -Wl,-z,execstack

# An empty library whose only effect is its request for an executable stack.
$(O)/tests/task/stack_test: | $(O)/tests/task/execstack.so
$(O)/tests/task/execstack.so:
	$(call show,LD) $(CC) $(LDFLAGS) -shared -Wl,-z,execstack -o $@ -x c /dev/null
