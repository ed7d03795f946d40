#!/bin/bash
# SPDX-License-Identifier: MIT
# Checks that every block of the pages has a test, and runs those that need no clean root.
# shellcheck source=tests/packaging/blocks.sh
. "$(dirname "$0")/blocks.sh"

follow() {
	env -u MAKEFLAGS -u MAKELEVEL bash -eu "blocks/$1"
}

# A program must be compiled by a block, another file used by a test, and commands followed.
check_blocks() {
	local block name

	rm -rf blocks
	extract_blocks blocks || return
	grep -hv '^\s*#' "$top"/tests/packaging/*.sh >code
	for block in blocks/*; do
		name=${block#blocks/}
		case $name in
		*.c) grep -qrE "^cc (.* )?$name " blocks ;;
		*.*) grep -qF "$block" code ;;
		*) grep -qE "^\s*follow $name( |$)" code ;;
		esac || { say "no test runs the block $name" && return 1; }
	done
}

test_each_block_is_run_by_a_test() {
	check_blocks
}

test_a_block_that_no_test_runs_is_noticed() {
	local added known=("${pages[@]}")

	check_blocks
	# shellcheck disable=SC2016 # the quotes are Markdown's
	for added in 'md ```sh\nls\n```' 'md ```sh new\nls\n```' 'md ```c new.c\nint i;\n```' \
		'md     ls' 'md ~~~\nls\n~~~' 'md - Then:\n  ```sh\n  ls\n  ```' \
		'rst Then::\n\n    ls' 'rst ::\n\n    ls' 'rst .. code:: sh\n\n   ls' \
		'rst .. code-block:: sh\n   :name: new\n\n   ls' \
		'rst - Then:\n\n  .. code-block:: sh\n\n     ls'; do
		printf '\n%b\n' "${added#* }" >"page.${added%% *}"
		pages=("${known[@]}" "page.${added%% *}")
		expect_status 1 check_blocks
		expect_text stderr 'no test runs'
	done
}

test_readme_in_a_checkout() {
	extract_blocks blocks
	ln -s "$top"/{libuser,tools} blocks/hello.c .
	ln -s "$out" build
	follow hello-in-guest >output
	expect_hello output
}

test_readme_runs_threads_as_tasks() {
	extract_blocks blocks
	ln -s "$top"/{Documentation,Makefile,libuser,tests,tools,uapi} .
	ln -s "$out" build
	follow run-in-guest >output
	expect_tasks output
}

test_first_program() {
	extract_blocks blocks
	cp blocks/first.c .
	fresh_make -s -C "$top" O="${out#"$top/"}" DESTDIR="$PWD/root" prefix=/kgo install-lib
	export PKG_CONFIG_SYSROOT_DIR=$PWD/root PKG_CONFIG_LIBDIR=root/kgo/lib/pkgconfig
	export LD_LIBRARY_PATH=$PWD/root/kgo/lib PATH=$top/tools:$PATH
	follow first-in-guest >output
	diff blocks/first.out output
}

run_tests "$@"
