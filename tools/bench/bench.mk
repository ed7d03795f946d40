# SPDX-License-Identifier: MIT
# `make bench`, included by the top Makefile. README.rst describes the variables.

W :=
ROUNDS := 3
SIZES := both
SCALE := 1
NATIVE := $(O)/native.txt
EMULATED := $(O)/emulated.txt

bench_dir := $(O)/bench
bench_kgo_objects := $(call objects,$(wildcard tools/bench/kgo/*.c tools/bench/kgo/*.cc) \
	tests/load/usage.c)
bench_fiber_objects := $(call objects,$(wildcard tools/bench/fiber/*.cc))
bench_driver_objects := $(call objects,$(wildcard tools/bench/driver/*.c))

bench_options = --rounds '$(ROUNDS)' --sizes '$(SIZES)' --scale '$(SCALE)' --workloads '$(W)'
# A million idle tasks with their sockets take 5 GB.
bench_guest = tools/kgo-vm --kernel '$(KERNEL)' --cpus '$(CPUS)' --timeout 2h \
	--memory $(if $(findstring footprint,$(W))$(findstring idle-io,$(W)),6G,3G)
bench_rig = RIG=1 O=$(O)/rig

.PHONY: bench bench-native bench-wide bench-wide-native bench-chart
.PHONY: bench-c bench-core bench-go bench-peers bench-tokio

bench:
	@tools/deps build vm test tool
	@+$(build) bench-go bench-c
	@$(bench_guest) $(bench_dir)/bench $(bench_options) </dev/null

bench-native:
	@tools/deps build bench
	@+$(build) $(bench_rig) bench-core bench-peers
	@$(O)/rig/bench/bench --rig $(bench_options)

bench-wide:
	@tools/deps build vm
	@+$(build) bench-go bench-core
	@$(bench_guest) $(bench_dir)/bench --wide $(bench_options) </dev/null

bench-wide-native:
	@tools/deps build
	@+$(build) $(bench_rig) bench-go bench-core
	@$(O)/rig/bench/bench --rig --wide $(bench_options)

bench-chart:
	@tools/deps chart
	@gnuplot -c tools/bench/chart.gp '$(NATIVE)' '$(EMULATED)' Documentation/images/performance.svg

bench-core: $(addprefix $(bench_dir)/,bench bench-kgo bench-kgo-shared)
bench-peers: bench-go bench-tokio $(bench_dir)/bench-fiber
bench-c: bench-core tool $(load_client) \
	$(addprefix $(bench_dir)/,bench-pthread serve-kgo serve-kgo-shared serve-epoll)

$(bench_dir)/bench: $(bench_driver_objects)
	$(call link,$(CC) $(CFLAGS)) -lm

LDLIBS_bench-kgo := -lstdc++
LDLIBS_bench-kgo-shared := -lstdc++
$(bench_dir)/bench-kgo $(bench_dir)/bench-kgo-shared: $(bench_kgo_objects)
$(bench_dir)/serve-kgo $(bench_dir)/serve-kgo-shared: $(call objects,tools/bench/servers/kgo.c)

$(bench_dir)/%-kgo: $(O)/libkgo.a
	$(call link,$(CC) $(CFLAGS))

$(bench_dir)/%-kgo-shared: $(O)/libkgo.so
	$(call link,$(CC) $(CFLAGS)) $(O)/libkgo.so '-Wl,-rpath,$$ORIGIN/..'

$(bench_dir)/serve-epoll: $(call objects,tools/bench/servers/epoll.c)
	$(call link,$(CC) $(CFLAGS))

$(bench_dir)/bench-pthread: $(call objects,tools/bench/pthread/main.c tests/load/usage.c)
	$(call link,$(CC) $(CFLAGS))

LDLIBS_bench-fiber := -l:libboost_fiber.a -l:libboost_context.a
$(bench_fiber_objects): override CXXFLAGS += -DNDEBUG
$(bench_dir)/bench-fiber: $(bench_fiber_objects)
	$(call link,$(CXX) $(CXXFLAGS))

# Always run, since another compiler may be on PATH by now; cargo and go skip what is up to date.
bench-tokio:
	@tools/bench/build-tokio $(bench_dir)

bench-go:
	@CC='$(CC)' tools/bench/build-go $(bench_dir)
