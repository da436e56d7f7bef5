# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=sh
#
# What the guest's steps call. /dev/vda is the disk under test, /dev/vdb the kit, and /dev/vdc
# takes the kernel's trace out.

export PGHOST=/tmp PGUSER=postgres PGDATA=/mnt/postgres DM_DISABLE_UDEV=1
tracing=/sys/kernel/tracing

set_up() {
	mkdir -p /run/cryptsetup /dev/shm /usr/lib/postgresql/15/lib /usr/share/postgresql
	ln -s /kit/postgres /usr/share/postgresql/15
	chmod 1777 /tmp /dev/shm
	chmod 755 /
	echo 'nobody:x:65534:65534::/:/bin/sh' >/etc/passwd
	echo 256 >/sys/block/vda/queue/max_sectors_kb
	# No writeback on a timer.
	echo 0 >/proc/sys/vm/dirty_writeback_centisecs
	mount -t tracefs tracefs $tracing
	echo 0 >$tracing/tracing_on
	echo 8192 >$tracing/buffer_size_kb
	echo nocontext-info >$tracing/trace_options
	IFS=: read -r major minor </sys/block/vda/dev
	echo "dev == $((major << 20 | minor))" >$tracing/events/block/block_rq_issue/filter
	echo 1 >$tracing/events/block/block_rq_issue/enable
}

# luks OPTION...: makes /dev/mapper/luks.
luks() {
	head -c 32 /dev/urandom >/tmp/key
	/usr/bin/cryptsetup luksFormat -q --type luks2 --cipher aes-xts-plain64 --sector-size 4096 \
		--pbkdf pbkdf2 --pbkdf-force-iterations 1000 --luks2-keyslots-size 1m --offset 32768 \
		"$@" /dev/vda /tmp/key
	/usr/bin/cryptsetup open --key-file /tmp/key /dev/vda luks
}

# make_ext4 DEVICE MIB: with no commit on a timer, and no work in the background. mke2fs reads
# the block of each superblock before it writes there, which dm-integrity refuses if it is unwritten.
make_ext4() {
	dd if=/dev/zero of="$1" bs=1M count=1 conv=fsync status=none
	/usr/bin/mke2fs -qF -t ext4 -b 4096 -I 256 -N 16384 -O sparse_super2 \
		-E nodiscard,lazy_itable_init=0,num_backup_sb=0 "$1" "$2m"
	mount -t ext4 -o noatime,commit=3600 "$1" /mnt
}

install_data() {
	cp -r "/kit/$1/data" "/mnt/$1"
	chown -R 65534 "/mnt/$1"
	chmod 700 "/mnt/$1"
}

start_postgres() {
	su nobody -c 'exec /usr/bin/postgres -k /tmp' >/tmp/postgres.log 2>&1 &
	until grep -qs '^ready' $PGDATA/postmaster.pid; do
		kill -0 $! || { cat /tmp/postgres.log && false; }
		sleep 0.2
	done
}

# It ends with a checkpoint.
stop_postgres() {
	kill -INT "$(head -n 1 $PGDATA/postmaster.pid)"
	while [ -e $PGDATA/postmaster.pid ]; do sleep 0.2; done
}

unpack() {
	for copy in $(seq "$1"); do
		mkdir "/mnt/files/$copy"
		tar -xf /kit/files/tree.tar -C "/mnt/files/$copy"
	done
}

empty_caches() {
	sync
	echo 3 >/proc/sys/vm/drop_caches
}

start_trace() {
	echo >$tracing/trace
	echo 1 >$tracing/tracing_on
}

# Fails if the kernel dropped an event. A zero byte ends the text.
save_trace() {
	echo 0 >$tracing/tracing_on
	grep -q '^overrun: 0$' $tracing/per_cpu/cpu0/stats
	{ cat $tracing/trace && head -c 1 /dev/zero; } >/tmp/trace
	dd if=/tmp/trace of=/dev/vdc bs=1M conv=fsync status=none
}
