#!/bin/bash
# SPDX-License-Identifier: MIT
# Tests of what the build hands to its users: symbols, hardening and kbuild.
# shellcheck source=tests/vm/harness.sh
. "$(dirname "$0")/harness.sh"

headers=$("$top/tools/vm/kernel" default)/headers

test_libraries_export_only_public_names() {
	nm -gj --defined-only "$out/libkgo.a" | grep -v -e '^$' -e ':$' | sort >static
	nm -Dj --defined-only "$out/libkgo.so" | sort >shared
	diff static shared
	expect_text static kgo_
	# The others are functions of libc, which libuser/interpose/ replaces.
	nm -gj --defined-only "$(cc -print-file-name=libc.a)" 2>/dev/null >libc
	echo pthread_gettid_np >>libc # from glibc 2.42
	comm -23 static <(sort -u libc) >own
	expect_status 1 grep -v '^kgo_' own
}

test_shared_library_has_no_executable_stack() {
	readelf -lW "$out/libkgo.so" | grep GNU_STACK >stack
	expect_text stack ' RW '
}

test_plain_kbuild() {
	cp -r "$top"/{Kbuild,Makefile,kmod,uapi} .
	fresh_make -j"$(nproc)" -C "$headers" M="$PWD"
	[[ -f kgo.ko ]]
}

# expect_refusal REASON LINE...: the lines change what the kernel's headers say of it.
expect_refusal() {
	local compiler

	compiler=$(get_kernel_compiler "$headers")
	mkdir -p changed/linux
	printf '%s\n' '#include_next <linux/version.h>' "${@:2}" >changed/linux/version.h
	expect_status 2 fresh_make -C "$headers" M="$PWD" CC="${compiler%% *} -I$PWD/changed" kmod/device.i
	expect_text stderr "$1"
}

test_unsupported_kernels_are_refused_with_the_reason() {
	cp -r "$top"/{Kbuild,kmod,uapi} .
	expect_refusal 'needs Linux 6.1' '#undef LINUX_VERSION_CODE' \
		'#define LINUX_VERSION_CODE KERNEL_VERSION(6, 0, 19)'
	expect_refusal 'which CONFIG_KVM selects' '#undef CONFIG_PREEMPT_NOTIFIERS'
	expect_refusal 'through CONFIG_KPROBES' '#undef CONFIG_KPROBES'
	expect_refusal 'cannot run on CONFIG_PREEMPT_RT' '#define CONFIG_PREEMPT_RT 1'
}

# check_hardened COMPILER CFLAGS: a shadow stack would fault at the first switch, and the loader
# turns it on for a program whose objects all claim to support it.
check_hardened() {
	local flags=(-O2 -fstack-protector-strong -D_FORTIFY_SOURCE=3 -Wformat -Werror=format-security)
	local kept=IBT

	if [[ $(uname -m) == x86_64 ]]; then
		flags+=(-fcf-protection)
	else
		flags+=(-mbranch-protection=standard) kept=BTI
	fi
	fresh_make -s -j"$(nproc)" -C "$top" O="$PWD" lib WERROR=1 CC="$1" CFLAGS="${flags[*]} $2" \
		LDFLAGS=-Wl,-z,relro,-z,now
	"$1" "${flags[@]}" -D_GNU_SOURCE -I"$top/libuser/include" -r -nostdlib -o demo.o \
		"$top/tools/examples/demo.c" libkgo.a
	readelf -n demo.o libkgo.so >notes
	expect_text notes $kept
	expect_status 1 grep -E 'SHSTK|GCS' notes
}

test_hardened_by_the_default_compiler_without_a_shadow_stack() {
	check_hardened "$("$top/tools/compiler" c)" '-flto=auto -ffat-lto-objects'
}

test_hardened_by_clang_without_a_shadow_stack() {
	check_hardened clang-22 ''
}

run_tests "$@"
