# SPDX-License-Identifier: MIT
# The tests of the tasks' TCBs: one program, linked in several ways, as $(O)/toolchain/tls-VARIANT.

tls_objects := $(call objects,$(filter-out %/plugin.c,$(wildcard tests/tls/*.c tests/tls/*.cc)))
tls_plugins := $(patsubst %,$(toolchain)/plugin-%.so,initial-exec global-dynamic)
tls_variants := archive shared static $(if $(filter newest,$(LIBC)),newest-shared newest-static)
tls_tests := $(tls_variants:%=$(toolchain)/tls-%)

tls_shared_flags = -Wl,--no-as-needed $(O)/libkgo.so '-Wl,-rpath,$$ORIGIN/..'
newest_libc = $(or $(shell tools/vm/newest-libc),$(error cannot fetch the newest glibc))
newest_libc_flags = -Wl,--disable-new-dtags,-rpath,$(newest_libc) \
	-Wl,--dynamic-linker,$(wildcard $(newest_libc)/ld-linux-*)

LDLIBS_tls-archive = $(O)/libkgo.a
LDLIBS_tls-shared = $(tls_shared_flags)
# The linker would warn of getaddrinfo() and dlopen(), which the program does not call.
LDLIBS_tls-static = $(O)/libkgo.a -static -Wl,--no-warnings
LDLIBS_tls-newest-shared = $(tls_shared_flags) $(newest_libc_flags)
LDLIBS_tls-newest-static = $(LDLIBS_tls-static) -B$(newest_libc) -L$(newest_libc)

tests: $(tls_tests)
toolchain_programs += $(tls_tests)

$(tls_tests): $(tls_objects) $(test_support) $(O)/libkgo.so $(O)/libkgo.a | $(tls_plugins)
	$(call show,LD) $(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $(tls_objects) $(test_support) \
		$(LDLIBS_$(@F)) -pthread -lm

$(toolchain)/plugin-%.so: tests/tls/plugin.c
	$(call show,CC) $(CC) $(KGO_CFLAGS) $(CFLAGS) -shared -fPIC -ftls-model=$* -o $@ $<
