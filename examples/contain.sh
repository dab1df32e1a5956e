#!/bin/bash
# usage: contain.sh NAME PROGRAM [ARGUMENT...]
#
# A stand-in for a container, for docs/guides/container.md. It runs PROGRAM for up to a minute in the
# new cgroup /NAME, as process 1, from a file system that only it can see. It needs root.
set -euo pipefail

cgroup=$(findmnt --first-only --noheadings --types cgroup2 --output TARGET)/$1
shift
mkdir "$cgroup"

remove_cgroup() {
    echo 1 >"$cgroup/cgroup.kill"
    while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.05; done 2>/dev/null
    rmdir "$cgroup"
}
trap remove_cgroup EXIT

# shellcheck disable=SC2016 # the inner shell expands these
inside='exec 3<"$0"; mount -t tmpfs app /opt; cat <&3 >/opt/app; chmod +x /opt/app; exec /opt/app "$@"'
(
    echo "$BASHPID" >"$cgroup/cgroup.procs"
    exec timeout --signal KILL 60 unshare --pid --fork --mount-proc sh -ec "$inside" "$@"
) &
wait
