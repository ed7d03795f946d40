# SPDX-License-Identifier: MIT
# The kgo command, included by the top Makefile.

tool_packages := libdw libelf libtraceevent libtracefs ncursesw json-c smartcols
tool_objects := $(call objects,$(wildcard tools/kgo/*.c tools/kgo/arch/$(ARCH).c))

.PHONY: tool

tool: $(O)/bin/kgo $(O)/$(posix_soname)
tests: tool

$(tool_objects): KGO_CPPFLAGS += \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(tool_packages)))

# libsupc++ provides the demangler, without the rest of the C++ library.
LDLIBS_kgo = $(shell $(PKG_CONFIG) --libs $(tool_packages)) -l:libsupc++.a -lm

$(O)/bin/kgo: $(tool_objects)
	$(call link,$(CC) $(CFLAGS))

# Its tests, which inspect three builds of the shop example.

tool_tests := $(filter $(O)/tests/cli/%,$(c_tests))
shop_builds := $(O)/tests/shop-shared $(O)/tests/shop-static

$(tool_tests): LDLIBS += -ljson-c
$(tool_tests): | $(O)/bin/kgo $(O)/examples/shop $(O)/examples/word_count $(shop_builds)

$(shop_builds): tools/examples/shop.c tools/examples/example.h libuser/include/kgo.h
shop_flags = -D_GNU_SOURCE -Ilibuser/include $(KGO_CFLAGS) -o $@ tools/examples/shop.c

$(O)/tests/shop-shared: $(O)/libkgo.so
	$(call show,CC) $(CC) -O0 -g -no-pie $(shop_flags) $(O)/libkgo.so '-Wl,-rpath,$$ORIGIN/..'

$(O)/tests/shop-static: $(O)/libkgo.a
	$(call show,CC) $(CC) -O1 -no-pie -Wl,--strip-debug $(shop_flags) $(O)/libkgo.a

static_threads_builds := $(O)/tests/threads-static $(O)/tests/threads-static-pie

$(O)/tests/cli/run_test: | tool $(O)/examples/threads $(static_threads_builds)

$(static_threads_builds): $(O)/tests/threads-%: tools/examples/threads.c
	$(call show,CC) $(CC) $(KGO_CFLAGS) -fPIE -$* -s -o $@ $<
