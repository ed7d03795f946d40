# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The code blocks of the pages that a new user follows, and the harness. Each script that runs
# blocks has a function `follow NAME`, which runs the whole of one.

# shellcheck source=tests/vm/harness.sh
. "$(dirname "${BASH_SOURCE[0]}")/../vm/harness.sh"

pages=("$top/README.md" "$top"/Documentation/{getting-started,cxx,operating}.rst)

# extract_blocks DIR: writes each block to the file of its name.
extract_blocks() {
	mkdir -p "$1"
	awk -v dir="$1" -f "$top/tests/packaging/blocks.awk" "${pages[@]}"
}

# expect_tasks FILE: the example "threads" has reported there that its threads were tasks.
expect_tasks() {
	awk '/ threads are waiting, on / && $6 < $1 / 2 { found = 1 } END { exit !found }' "$1" ||
		die "expected far fewer kernel threads than threads: $(<"$1")"
}

# expect_first_library PROGRAM SONAME
expect_first_library() {
	diff <(objdump -p "$1" | awk '$1 == "NEEDED" { print $2; exit }') <(echo "$2")
}

# expect_hello FILE: the README's program has printed its hundred lines there.
expect_hello() {
	diff <(grep -a '^task ' "$1" | sort -k 2n) <(seq -f 'task %g' 0 99)
}
