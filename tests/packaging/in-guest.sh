#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: in-guest.sh PART...
# The parts of packages.sh that need a kernel. They run in the guest, in the developer's home.
set -eux

follow() {
	su --login developer --command "bash -e blocks/$1" </dev/null
}

unload() {
	until rmmod kgo; do sleep 0.1; done
}

# As a machine boots: systemd starts udev, loads the module, and then starts the manual's service.
service() {
	cat blocks/first.service - >first.service <<-END
		Type=oneshot
		User=nonmember
		ExecStart=$PWD/first
		StandardOutput=file:$PWD/service.out
		[Unit]
		SuccessAction=exit-force
		FailureAction=exit-force
	END
	mkdir /sys/fs/cgroup/boot
	(
		echo 0 >/sys/fs/cgroup/boot/cgroup.procs
		exec unshare --cgroup --pid --fork --mount-proc sh -ec '
			umount /sys/fs/cgroup
			mount -t tmpfs -o mode=755 tmpfs /run
			install -D -m 644 -t /run/systemd/system first.service
			exec env container=other /lib/systemd/systemd --unit=first.service' </dev/null
	)
	unload
}

programs() {
	/lib/systemd/systemd-udevd --daemon
	su --login developer --command ./first 2>unloaded.err && exit 1
	follow first-directly >first.out
	su nonmember --command ./first 2>nonmember.err && exit 1
	stat -c '%U %G %a' /dev/kgo >device.out
	su --login developer --command 'kgo run printenv LD_PRELOAD' >preloaded.out
	kgo ps
}

# The image's user is neither root nor in the group. The guest has no drivers for a bridge.
containers() {
	local image=(--change 'USER 1234' --change 'CMD ["/first"]' image.tar my-image)

	for dir in /etc/docker /var/lib/docker /var/lib/containerd; do
		mount -t tmpfs tmpfs $dir
	done
	dockerd --bridge none --iptables=false --storage-driver vfs &>dockerd.log &
	until docker import "${image[@]}"; do kill -0 $! && sleep 1; done
	follow in-docker >docker.out
	docker run --device /dev/kgo my-image 2>no-group.err && exit 1
	docker run my-image 2>no-device.err && exit 1
	kill $!
}

# Secure Boot has the kernel enforce signatures, which cannot be undone. No key is enrolled here.
enforce_signatures() {
	unload
	echo 1 >/sys/module/module/parameters/sig_enforce
	modprobe kgo 2>enforced.err && exit 1
	true
}

# In place of the module that kgo-vm loaded, the installed one is to be used.
unload
for part; do
	"$part"
done
