#!/bin/bash
# SPDX-License-Identifier: MIT
# Tests of the CMake package, with the project of the manual's C++ page.
# shellcheck source=tests/packaging/blocks.sh
. "$(dirname "$0")/blocks.sh"

# install_and_move VARIABLE=VALUE...: installs for the prefix /original, into "moved tree".
install_and_move() {
	fresh_make -s -C "$top" O="${out#"$top/"}" DESTDIR="$PWD/staged" prefix=/original "$@" \
		install-lib
	mv staged/original "moved tree"
}

# configure SOURCE_DIR
configure() {
	rm -rf binary
	env -u MAKEFLAGS -u MAKELEVEL cmake -S "$1" -B binary -DCMAKE_PREFIX_PATH="$PWD/moved tree" \
		-DCMAKE_EXPORT_COMPILE_COMMANDS=ON
}

test_c_and_cxx_programs_build_and_run_from_a_moved_prefix() {
	install_and_move libdir="/original/lib/$(uname -m)-linux-gnu" includedir=/original/headers/all
	extract_blocks blocks
	mkdir project
	cp blocks/CMakeLists.txt blocks/squares.cc blocks/select.cc blocks/first.c project
	cat >>project/CMakeLists.txt <<-END
		target_sources(squares PRIVATE select.cc)
		enable_language(C)
		find_package(kgo REQUIRED)
		add_executable(first first.c)
		target_link_libraries(first PRIVATE kgo::kgo)
		add_executable(first-posix first.c)
		target_link_libraries(first-posix PRIVATE kgo::kgo kgo::posix)
	END
	CXX=$("$top/tools/compiler" c++) configure project
	env -u MAKEFLAGS -u MAKELEVEL cmake --build binary --parallel 2
	expect_text binary/compile_commands.json -fstack-clash-protection
	"$top/tools/kgo-vm" --cpus 1 sh -ec 'binary/squares >squares.out; binary/first >first.out
		binary/first-posix >first-posix.out'
	diff <(echo '1 4 9 from 3 numbers') squares.out
	diff blocks/first.out first.out
	diff blocks/first.out first-posix.out
	expect_first_library binary/first-posix libkgo-posix.so.1
}

# expect_request STATUS ARGUMENT...: the status of configuring with find_package(kgo ARGUMENT...).
expect_request() {
	printf '%s\n' 'cmake_minimum_required(VERSION 4.4)' 'project(request NONE)' \
		"find_package(kgo ${*:2} REQUIRED)" >CMakeLists.txt
	expect_status "$1" configure .
}

test_only_compatible_versions_are_found() {
	install_and_move version=0.3.1
	expect_request 0 0.3
	expect_request 0 0.3.1 EXACT
	expect_request 0 0.1...0.3.1
	expect_request 1 0.3 EXACT
	expect_request 1 0.2
	expect_request 1 0.3.2
	expect_request 1 '0.1...<0.3.1'
	expect_text stderr 'version: 0.3.1'
}

run_tests "$@"
