#!/bin/bash
# SPDX-License-Identifier: MIT
# Follows the README and the manual as a new user would, in clean Debian roots.
# shellcheck source=tests/packaging/root.sh
. "$(dirname "$0")/root.sh"

((EUID == 0)) || die "making a Debian root needs root"

# sudo in the guest reads files that only root's QEMU can serve.
in_guest() {
	as_developer "sudo XDG_CACHE_HOME=/home/developer/.cache kgo-vm --cpus 1 ./in-guest.sh $*"
}

expect_dkms_module() {
	as_root dkms status kgo >dkms.out
	expect_text dkms.out ': installed'
	[[ $(as_root modinfo -n kgo) == */updates/dkms/kgo.ko* ]]
}

# expect_signed_by CERTIFICATE
expect_signed_by() {
	local key

	key=$(as_root modinfo -F sig_key kgo | tr -d ':[:space:]')
	[[ $(as_root openssl x509 -inform DER -in "$1" -noout -serial) == "serial=$key" ]]
}

# use_kgo [PART...]: runs the pages' programs, and then those parts of in-guest.sh.
use_kgo() {
	follow first-in-guest >output
	diff $home/blocks/first.out output

	in_guest service programs "$@"
	diff $home/blocks/first.out $home/service.out
	diff $home/blocks/first.out $home/first.out
	expect_text $home/preloaded.out /libkgo-posix.so.1
	expect_text $home/unloaded.err 'sudo modprobe kgo'
	expect_text $home/nonmember.err 'sudo usermod -aG kgo'
	expect_text $home/device.out 'root kgo 660'
}

# Logs may name kgo, and so may the backups of the group files, which end with a dash.
expect_no_trace() {
	find root -path root/home -prune -o -name '*kgo*' -print >left
	grep -rlE '\b(lib)?kgo\b' --exclude='*-' root/etc root/usr/lib/modules root/var/lib/dkms \
		root/var/lib/dpkg/status >>left || (($? == 1))
	diff /dev/null left
}

test_lintian_finds_nothing() {
	lintian --allow-root --display-info --pedantic --fail-on error,warning,info,pedantic \
		"$out"/deb/*.changes
}

# The root has none of the build's packages, so this shows that kgo's own name all that they need.
test_packages_built_here() {
	make_root
	install -D -m 644 -t $home/build/deb "$out"/deb/*.deb
	as_developer "$(grep -vx 'make deb' $home/blocks/install-packages)"
	as_root apt-get satisfy -y "$(dpkg-deb -f "$out"/deb/kgo-tools_*.deb Recommends)"
	ls root/usr/share/man/man1/kgo{,-vm}.1* root/usr/share/man/man3/kgo_chan_send.3*
	expect_dkms_module
	expect_signed_by "$(awk '{ print $NF }' $home/blocks/enrol-key.txt)"

	as_developer 'mkdir image; cc -static first.c -o image/first -lkgo; tar -cf image.tar -C image .'
	as_root apt-get install -y docker.io
	mkdir -p root/var/lib/{docker,containerd}
	as_root usermod -aG docker developer
	use_kgo containers enforce_signatures
	diff $home/blocks/first.out $home/docker.out
	expect_text $home/no-group.err 'no permission to open /dev/kgo'
	expect_text $home/no-device.err 'cannot open /dev/kgo'
	expect_text $home/enforced.err 'Key was rejected by service'

	follow remove-packages
	expect_no_trace
}

# The system also has a kernel that kgo cannot run on, which DKMS must skip: status 77.
test_packages_from_a_clone() {
	make_root
	clone
	as_root apt-get install -y linux-headers-rt-amd64
	follow install-packages kgo
	diff <(cd "$out/deb" && ls) <(cd $home/kgo/build/deb && ls)
	expect_dkms_module
	expect_status 77 as_root dkms build "$(cut -d , -f 1 dkms.out)" \
		-k "$(basename root/usr/lib/modules/*-rt-*)"
	follow remove-packages
	expect_no_trace
}

test_source_from_a_clone() {
	make_root
	clone
	follow build-source kgo
	follow install-source kgo
	expect_dkms_module
	use_kgo
	follow remove-source kgo
	expect_no_trace

	# Again without DKMS, under the default prefix. An installed kernel would have this directory.
	as_developer "sudo mkdir /lib/modules/\$(uname -r)/kernel"
	follow build-source kgo
	follow install-without-dkms kgo
	follow sign-module
	expect_signed_by /home/developer/kgo.der
	rm $home/*.{out,err}
	use_kgo
	as_developer 'cd kgo; sudo make uninstall; sudo groupdel kgo'
	expect_no_trace
}

test_readme_from_a_clone() {
	make_root
	clone
	follow run-in-guest kgo >output
	expect_tasks output
	follow try kgo | tee output
	tail -n 1 output | grep -E '^[1-9][0-9]* passed, 0 failed'
	cp $home/hello.c $home/kgo
	follow hello-in-guest kgo >output
	expect_hello output
	as_developer 'cd kgo; make docs; ls build/docs/html/index.html'
}

# Outside a clean root, since Debian 12's Go is too old for them.
test_readme_benchmarks() {
	for target in bench bench-native; do
		fresh_make -C "$top" O="${out#"$top/"}" $target W=yield ROUNDS=1 SIZES=small | tee output
		grep '^yield .*[0-9]x' output
	done
}

run_tests "$@"
