# SPDX-License-Identifier: MIT
# The differential tests of libkgo-posix, as $(O)/toolchain/posix-MODE; actor.h describes the modes.

posix_test_objects = $(call objects,$(addprefix tests/posix/,actor.c io.c locks.c cxx.cc $(1)))
posix_thread_objects := $(call posix_test_objects,as_threads.c lifecycle.c signals.c)
posix_tests := $(addprefix $(toolchain)/posix-,threads run linked) \
	$(if $(filter newest,$(LIBC)),$(toolchain)/posix-newest-run)

posix_shared_flags = $(O)/libkgo-posix.so '-Wl,-rpath,$$ORIGIN/..'

LDLIBS_posix-threads = $(O)/libkgo.a
LDLIBS_posix-run = $(posix_shared_flags)
LDLIBS_posix-linked = $(posix_shared_flags)
LDLIBS_posix-newest-run = $(posix_shared_flags) $(newest_libc_flags)

tests: $(posix_tests)
toolchain_programs += $(posix_tests)

$(toolchain)/posix-threads: $(posix_thread_objects) $(O)/libkgo.a
$(filter %-run,$(posix_tests)): $(posix_thread_objects) $(call objects,tests/posix/run_mode.c)
$(toolchain)/posix-linked: $(call posix_test_objects,linked_mode.c)

$(posix_tests): $(test_support) $(O)/libkgo-posix.so
	$(call show,LD) $(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(test_support) \
		$(LDLIBS_$(@F)) -pthread -lm
