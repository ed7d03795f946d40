# SPDX-License-Identifier: MIT
# `make help` lists the targets and variables. The module's own rules are in Kbuild.

O := build
ARCH := $(shell uname -m)
KERNEL := default
CPUS := 2
STOCK_KERNELS := 6.1 6.12
MATRIX := $(foreach kernel,$(STOCK_KERNELS),$(kernel):1 $(kernel):2 $(kernel):4) debug:2
LINT_KERNELS := $(STOCK_KERNELS)

version := $(shell sed -n 's/.*KGO_VERSION "\(.*\)"/\1/p' uapi/version.h)
soname := libkgo.so.1

prefix := /usr/local
bindir = $(prefix)/bin
datadir = $(prefix)/share
mandir = $(datadir)/man
includedir = $(prefix)/include
libdir = $(prefix)/lib
moduledir = /lib/modules/$(release)/extra

.DEFAULT_GOAL := all

include tools/vm/cross.mk tools/compiler.mk

OBJCOPY ?= objcopy
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g

# The scripts under tools/ and tests/ build into the same directory.
export KGO_BUILD_DIR := $(abspath $(O))

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:

# The flags that the code needs are kept apart from CFLAGS, which is the user's.
KGO_CPPFLAGS = -D_GNU_SOURCE -I. -Ilibuser/include -Ilibuser/arch/$(ARCH) -MMD -MP
KGO_FLAGS = -Wall -Wextra $(if $(filter 1,$(WERROR)),-Werror) -fstack-clash-protection -pthread
KGO_CFLAGS = -std=gnu23 $(KGO_FLAGS)
KGO_CXXFLAGS = -std=gnu++23 $(KGO_FLAGS)

# $(call show,WHAT) starts a recipe line: it prints a short form, or the command itself with V=1.
show = $(if $(filter 1,$(V)),,@printf '  %-7s %s\n' $(1) $@ && )mkdir -p $(@D) &&
objects = $(patsubst %,$(O)/obj/%.o,$(1))

posix_sources := $(wildcard libuser/posix/*.c)
lib_sources := $(filter-out $(posix_sources),$(wildcard libuser/*/*.c libuser/arch/$(ARCH)/*.S))
ifdef RIG
include tests/rig/library.mk
endif
lib_objects := $(call objects,$(lib_sources))
c_examples := $(patsubst tools/%.c,$(O)/%,$(wildcard tools/examples/*.c))
cxx_examples := $(patsubst tools/%.cc,$(O)/%,$(wildcard tools/examples/*.cc))
examples := $(c_examples) $(cxx_examples)
c_tests := $(patsubst tests/user/%.c,$(O)/tests/%,$(wildcard tests/user/*/*_test.c))
load_client := $(O)/tests/kgo-load
test_support := $(O)/obj/tests/support.a

.PHONY: all lib examples module tests deps run test test-all lint format
.PHONY: clean help

all: lib $(O)/examples/demo module
lib: $(O)/libkgo.a $(O)/libkgo.so
examples: $(examples)
tests: $(c_tests) $(load_client)

$(O)/obj/%.c.o: %.c Makefile | $(O)/obj/compiler-checked
	$(call show,CC) $(CC) $(KGO_CPPFLAGS) $(CPPFLAGS) $(KGO_CFLAGS) $(CFLAGS) -c -o $@ $<

$(O)/obj/%.S.o: %.S Makefile
	$(call show,AS) $(CC) $(KGO_CPPFLAGS) $(CPPFLAGS) $(KGO_CFLAGS) $(CFLAGS) -c -o $@ $<

$(O)/obj/%.cc.o: %.cc Makefile
	$(call show,CXX) $(CXX) $(KGO_CPPFLAGS) $(CPPFLAGS) $(KGO_CXXFLAGS) $(CXXFLAGS) -c -o $@ $<

-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)

# The library

# Includes are spelt from the layer, as "core/g.h". The module has directories of the same names.
$(call objects,libuser/%): KGO_CPPFLAGS += -iquote libuser

lib_cflags := -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-semantic-interposition
$(lib_objects): KGO_CFLAGS += $(lib_cflags)

# The fast paths cross files.
with_gcc := $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),,yes)
LIB_LTO := -flto=auto
$(lib_objects): KGO_CFLAGS += $(LIB_LTO)

# A C++ exception may pass through kgo_once_do(), which has a mutex to unlock.
# A cancellation may pass through pthread_cond_wait(), which has a thread ID to restore.
$(call objects,libuser/sync/once.c libuser/interpose/mutex.c): KGO_CFLAGS += -fexceptions

# objcopy needs machine code, which gcc leaves out of a partial link unless told.
finish_lto = $(LIB_LTO) $(CFLAGS) $(if $(with_gcc),-flinker-output=nolto-rel)

# One object with only the public names left global, so that no internal one clashes with a
# program's. The directories are prerequisites because they change when a source is removed.
$(O)/obj/libkgo.o: $(lib_objects) $(sort $(dir $(lib_sources)))
	$(call show,LD) $(CC) -r -nostdlib $(finish_lto) \
		-o $@ $(lib_objects) && $(OBJCOPY) --localize-hidden $@

$(O)/libkgo.a: $(O)/obj/libkgo.o
	$(call show,AR) $(RM) $@ && $(AR) rcs $@ $<

$(O)/obj/libkgo.map: Makefile
	$(call show,GEN) echo '{ global: kgo_*; *pthread_*;' \
		'sched_yield; local: *; };' >$@

# Bound at load time: the lazy resolver would otherwise run on a task's stack. Never unloaded:
# threads that have used it call into it as they exit.
link_shared_library = $(call show,LD) $(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $(filter %.o,$^) \
	-Wl,-soname,$(@F),-z,now,-z,defs,-z,nodelete,--version-script=$(filter %.map,$^) -pthread

$(O)/$(soname): $(O)/obj/libkgo.o $(O)/obj/libkgo.map
	$(call link_shared_library)

$(O)/libkgo.so: $(O)/$(soname)
	$(call show,LN) ln -sf $(<F) $@

ifndef RIG
include libuser/posix/rules.mk
endif

# Programs. One that needs more libraries names them in LDLIBS_<program>.

link = $(call show,LD) $(1) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
	$(LDLIBS_$(@F)) $(LDLIBS) -pthread

LDLIBS_fetch := -lcurl
LDLIBS_gzip := -lz
LDLIBS_http_server := -lhttp_parser -lsqlite3
LDLIBS_tls_server := -lssl -lcrypto
$(O)/examples/http_server: $(call objects,$(wildcard tools/examples/http/*.c))

$(filter-out %/threads,$(c_examples)): $(O)/libkgo.a
$(c_examples): $(O)/%: $(O)/obj/tools/%.c.o
	$(call link,$(CC) $(CFLAGS)) -lm

$(cxx_examples): $(O)/%: $(O)/obj/tools/%.cc.o $(O)/libkgo.a
	$(call link,$(CXX) $(CXXFLAGS))

# The directory is a prerequisite because it changes when a source is removed.
$(test_support): $(call objects,$(wildcard tests/support/*.c)) tests/support
	$(call show,AR) $(RM) $@ && $(AR) rcs $@ $(filter %.o,$^)

$(filter-out %/linked_posix_test,$(c_tests)): $(O)/libkgo.a
$(c_tests): $(O)/tests/%: $(O)/obj/tests/user/%.c.o $(test_support)
	$(call link,$(CC) $(CFLAGS)) -lm

$(load_client): $(call objects,$(wildcard tests/load/*.c))
	$(call link,$(CC) $(CFLAGS)) -luring -lm

# The module: for the headers in KDIR, or else for the kernel that kgo-vm boots.

release = $(shell tools/kernel-release '$(KDIR)')

module:
ifdef KDIR
	@tools/vm/build-module '$(KDIR)' '$(O)/kmod/$(release)'
else
	@kernel=$$(tools/vm/kernel '$(KERNEL)') && tools/vm/guest-module "$$kernel"
endif

# Commands. Each gets its packages before it compiles anything, hence the second make.

build = $(MAKE) --no-print-directory $(if $(filter 1,$(V)),,-s) \
	$(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

deps:
	@tools/deps build vm test tool docs

run:
	@tools/deps build vm $(cross_deps)
	@+$(build) $(O)/examples/demo
	@tools/kgo-vm --kernel '$(KERNEL)' --cpus '$(CPUS)' $(O)/examples/demo </dev/null

test:
	@tools/deps build vm test tool $(cross_deps) $(if $(filter debug 64k,$(KERNEL)),debug)
	@+$(build) lib examples tests
	@set -f; tests/run $(if $(T),--on,--everyday) '$(KERNEL):$(CPUS):$(PREEMPT)' $(T)

test-all:
	@tools/deps build vm test tool debug
	@+$(build) lib examples tests
	@set -f; tests/run $(addprefix --on ,$(MATRIX)) --tools $(T)

lint:
	@tools/deps build test tool lint
	@tools/lint $(addprefix --kernel ,$(LINT_KERNELS)) $(FILES)

format:
	@tools/deps lint
	@tools/lint --format $(FILES)

# Only what this file makes, since O may name a directory that holds other things.
clean:
	$(RM) -r $(addprefix $(O)/,obj kmod vm lint logs bench toolchain bin docs deb fuzz model rig \
		libkgo* tests/shop-* tests/threads-* tests/task/*.so) $(examples) $(c_tests) \
		$(load_client) $(fuzzer) $(soak)
	@rmdir $(O)/examples $(sort $(dir $(c_tests))) $(O)/tests $(O) 2>/dev/null || true

define help
make           build the library, the demo and the module
make userspace build all that is installed but the module
make examples  build every example; they need the libraries of make deps
make run       run the demo in a guest
make test      run the everyday tests in a guest
make test-all  run all tests on every kernel and CPU count, and test the tools
make test-matrix  add the newest kernel, each preemption mode and arm64
make test-programs  run the tests of real servers and libraries at full size
make fuzz      fuzz the module on the debug kernel; takes TIME=2m and SEED=
make soak      run mixed work on 8 guest CPUs; takes TIME=20m
make model     check the protocols with spin; takes MODEL_SIZE=large
make litmus    check the barriers with herd7
make bench     compare with Go in a guest; tools/bench/README.rst has more tables
make deps      install the packages that building, running and testing need
make docs      build the manual in build/docs/html, and the manual pages
make install   install the module, the library, the tools and the manual pages
make uninstall remove them; install-userspace and its twin leave out kgo.ko
make deb       build Debian packages in build/deb
make test-install   test the manual, the README and installing
make test-packages  follow the README in clean Debian roots; needs root
make lint      check the style and the compilers' warnings
make format    apply clang-format
make clean     remove what was built; kernels stay in ~/.cache/kgo

KERNEL=6.12    the guest's kernel: a stock series, debug, or a built tree
CPUS=4         the guest's CPUs
LIBC=newest    also test the tasks' thread-local storage on the newest glibc
PREEMPT=full   the guest's preemption mode, for make test
ARCH=aarch64   cross-build in build/aarch64, and emulate that guest
W=spawn,echo   only these rows of the benchmark
T=pattern      only the tests whose names contain the pattern
FILES='a b'    lint or format only these
KDIR=dir       build the module for these kernel headers
O=dir          build there, not in build/
V=1 WERROR=1   show the commands; make warnings errors
CC, CFLAGS, LDFLAGS, DESTDIR, prefix, libdir and includedir work as usual.
endef

help:
	@: $(info $(help))

include tests/toolchain/toolchain.mk Documentation/rules.mk
-include tools/bench/bench.mk $(wildcard tests/*/rules.mk tools/*/rules.mk)
