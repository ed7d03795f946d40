#!/bin/bash
# SPDX-License-Identifier: MIT
# Tests of make install and make uninstall, into a DESTDIR.
# shellcheck source=tests/packaging/blocks.sh
. "$(dirname "$0")/blocks.sh"

headers=$("$top/tools/vm/kernel" default)/headers
release=$("$top/tools/kernel-release" "$headers")

stage() {
	fresh_make -s -C "$top" O="${out#"$top/"}" DESTDIR="$PWD/new root" "$@"
}

staged_pkg_config() {
	PKG_CONFIG_SYSROOT_DIR=root PKG_CONFIG_LIBDIR=root/opt/kgo/lib64/pkgconfig pkg-config "$@"
}

constant() {
	sed -n "s/^#define $1 //p" "$top"/uapi/*.h | tr -d '"'
}

test_installed_files_run_also_in_a_container() {
	local module=root/lib/modules/$release/extra/kgo.ko flags

	stage install KDIR="$headers" prefix=/opt/kgo libdir=/opt/kgo/lib64
	ln -s "new root" root
	read -ra flags < <(staged_pkg_config --cflags --libs kgo)
	[[ " ${flags[*]} " == *" -fstack-clash-protection "* ]]
	cc -D_GNU_SOURCE -o shared "$top/tools/examples/demo.c" "${flags[@]}"
	extract_blocks blocks
	cc -o static blocks/first.c "${flags[@]}" -static
	readelf -d shared >dynamic
	expect_text dynamic '[libkgo.so.1]'
	# One CPU, since loading patches the kernel's code, which an emulated second one can miss.
	LD_LIBRARY_PATH=$PWD/root/opt/kgo/lib64 "$top/tools/kgo-vm" --cpus 1 sh -ec \
		"rmmod kgo; insmod $module; ./shared; cat /sys/module/kgo/version >version
		$top/tests/packaging/contain ./static >contained
		! $top/tests/packaging/contain --no-device ./static 2>no-device"
	diff blocks/first.out contained
	expect_text no-device 'cannot open /dev/kgo'
	diff version <(staged_pkg_config --modversion kgo)
	expect_text "root/opt/kgo/src/kgo-$(<version)/dkms.conf" "PACKAGE_VERSION=\"$(<version)\""
}

test_kgo_run_finds_the_library_in_a_moved_prefix() {
	stage install-lib install-tool prefix=/opt/kgo libdir=/opt/kgo/lib/multiarch
	mv "new root/opt/kgo" moved
	"$("$top/tools/compiler" c)" -std=gnu23 -pthread -o threads "$top/tools/examples/threads.c"
	"$top/tools/kgo-vm" sh -ec 'moved/bin/kgo run ./threads 500 >output
		moved/bin/kgo run printenv LD_PRELOAD >preloaded'
	expect_tasks output
	diff <(echo "$(pwd -P)/moved/lib/multiarch/libkgo-posix.so.1") preloaded
}

test_kgo_posix_is_linked_even_if_the_program_does_not_call_it() {
	local flags

	stage install-lib prefix=/opt/kgo libdir=/opt/kgo/lib64
	ln -s "new root" root
	read -ra flags < <(staged_pkg_config --cflags --libs kgo-posix kgo)
	printf '#include <kgo.h>\nint main(void) { return 0; }\n' >empty.c
	cc -o empty -Wl,--as-needed empty.c "${flags[@]}"
	expect_first_library empty libkgo-posix.so.1
}

test_modinfo_is_complete() {
	local field

	stage install-module KDIR="$headers"
	PATH=$PATH:/usr/sbin modinfo "new root/lib/modules/$release/extra/kgo.ko" | tr -s ' ' >info
	for field in author description srcversion; do
		grep "^$field: ." info
	done
	grep -x 'license: GPL' info
	grep -x "version: $(constant KGO_VERSION)" info
	grep -x "abi: $(constant KGO_ABI_VERSION)" info
	expect_text info "vermagic: $release "
}

test_dkms_builds_for_linux_6_1_and_newer() {
	local pattern

	stage install-dkms
	pattern=$(sed -n 's/^BUILD_EXCLUSIVE_KERNEL="\(.*\)"$/\1/p' "new root"/usr/local/src/*/dkms.conf)
	diff <(printf '%s-1-amd64\n' 4.19.0 5.16.1 6.0.19 6.1.0 6.10.0 7.0.1 10.0.0 | grep -E "$pattern") \
		<(printf '%s-1-amd64\n' 6.1.0 6.10.0 7.0.1 10.0.0)
}

test_the_header_uses_each_private_export() {
	nm -Dj --defined-only "$out/libkgo.so" | grep '^kgo__' | sort >exported
	grep -oP '\bkgo__\w+(?=\()' "$top/libuser/include/kgo.h" | sort -u >used
	diff /dev/null <(comm -23 exported used)
}

test_the_library_is_made_of_libuser_and_uapi_alone() {
	find "$out/obj/libuser" -name '*.d' -exec cat {} + | grep -oP '\S+\.h\b' | sort -u >included
	expect_text included uapi/abi.h
	expect_status 1 grep -vP '^(libuser|uapi)/(?!.*\.\./)' included
}

test_uninstall_removes_all_and_only_its_own_files() {
	local others=(usr/bin/kgo2 usr/include/other.h usr/lib/libother.so usr/share/man/man3/other.3)

	for file in "${others[@]}"; do
		install -D /dev/null "new root/$file"
	done
	stage install KDIR="$headers" prefix=/usr
	stage install KDIR="$headers" prefix=/usr
	stage uninstall KDIR="$headers" prefix=/usr
	diff <(find "new root" \( ! -type d -o -name '*kgo*' \) -printf '%P\n' | sort) \
		<(printf '%s\n' "${others[@]}" | sort)
}

test_userspace_needs_no_kernel_headers_and_is_for_everyone() {
	umask 077
	mkdir -m 755 "new root"
	stage install-userspace KDIR=/missing
	cd "new root/usr/local"
	bin/kgo --help
	bin/kgo-vm --help
	cc -fsyntax-only -Iinclude -include kgo/uapi/abi.h -include kgo.h -x c /dev/null
	ls lib/udev/rules.d/60-kgo.rules lib/modules-load.d/kgo.conf share/kgo/kgo-gdb.py \
		share/man/man1/kgo{,-vm}.1
	diff /dev/null <(find . ! -perm -444 -o -type d ! -perm -555 -o -xtype l)
}

test_install_without_headers_says_so() {
	expect_status 2 stage install KDIR=/missing
	expect_text stderr "no kernel headers in '/missing'"
	[[ ! -e "new root" ]]
}

run_tests "$@"
