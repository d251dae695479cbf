# PID 1 of a guest that `cargo xtask kernels` boots.
export PATH=/usr/bin:/usr/sbin

run() {
    set -e
    busybox mount -t proc proc /proc
    busybox mount -t sysfs sysfs /sys
    busybox mount -t devtmpfs devtmpfs /dev
    mkdir -p /dev/pts /dev/shm
    busybox mount -t devpts -o gid=5,mode=620,ptmxmode=666 devpts /dev/pts
    ln -s /proc/self/fd /dev/fd
    ln -s fd/0 /dev/stdin
    ln -s fd/1 /dev/stdout
    ln -s fd/2 /dev/stderr
    chown 0:0 / /etc /usr /var
    chmod 1777 /tmp /var/tmp
    busybox insmod "/jail/overlay-$(uname -r | cut -d. -f1,2).ko"

    # Ubuntu's setting, under which the gate may read the memory of its descendants only.
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    abi=$(/jail/probe landlock-abi)
    echo "guest: Linux $(uname -r), Landlock ABI ${abi#ok }, Yama scope $(cat /proc/sys/kernel/yama/ptrace_scope)"
    [ "$abi" = "ok $EXPECTED_ABI" ]

    status=0
    for mode in $(cat /jail/modes); do
        echo "guest: $mode mode"
        JAIL_TEST_MODE=$mode JAIL_TEST_USER=$(cat /jail/user) JAIL_TEST_BIN=/jail \
            xargs -d '\n' /jail/suite --color never --include-ignored </jail/filters >/jail/log 2>&1 || status=1
        cat /jail/log
        # A filter that matches nothing proves nothing.
        if grep -q '^running 0 tests' /jail/log; then status=1; fi
    done
    return $status
}

(run)
[ $? = 0 ] && echo "guest: passed"
busybox poweroff -f
