#!/usr/bin/env bash
# A Docker engine that shares nothing with the machine's own: it has no network, and keeps all in FOLDER.
# Usage, as root: docker-engine.sh FOLDER. It runs until its stdin closes, then removes FOLDER and its cgroups.
set -euo pipefail
folder=$1

# Each line: where a hierarchy of cgroups is mounted, our place in it, and its controllers (none for version 2).
hierarchies() {
  while IFS=: read -r _ controllers own; do
    if [ -n "$controllers" ]; then
      mounted=$(findmnt -nfo TARGET -t cgroup -O "$controllers") || continue
    else
      mounted=$(findmnt -nfo TARGET -t cgroup2) || continue
    fi
    echo "$mounted $own $controllers"
  done </proc/self/cgroup
}

# As the first process of new namespaces, in which the engine's cgroup is the root.
if [ "${2:-}" = inside ]; then
  ip link set lo up
  # The engine writes to fixed paths in these, and reads the machine's registry settings from the last.
  for fixed in /run /opt /etc/docker; do [ ! -d $fixed ] || mount -t tmpfs none $fixed; done
  mount -t sysfs none /sys
  mount -t tmpfs none /sys/fs/cgroup
  while read -r mounted _ controllers; do
    mkdir -p "$mounted"
    case $controllers in
      '') mount -t cgroup2 none "$mounted" ;;
      name=*) mount -t cgroup -o "none,$controllers" none "$mounted" ;;
      *) mount -t cgroup -o "$controllers" none "$mounted" ;;
    esac
  done <"$folder/hierarchies"
  # Version 2 lets a cgroup have either processes or limited children.
  if [ -f /sys/fs/cgroup/cgroup.procs ]; then mkdir /sys/fs/cgroup/engine && echo $$ >/sys/fs/cgroup/engine/cgroup.procs; fi
  # This shell stays, to reap.
  dockerd --config-file "$folder/daemon.json"
  exit
fi

hierarchies >"$folder/hierarchies"
cgroups=()
while read -r mounted own _; do cgroups+=("$mounted${own%/}/$(basename "$folder")"); done <"$folder/hierarchies"

remove_all() {
  set +e
  [ -z "${engine:-}" ] || kill -KILL "$engine"
  for _ in $(seq 300); do
    left=
    for cgroup in "${cgroups[@]}"; do
      [ -d "$cgroup" ] || continue
      # Under version 1, a paused container cannot even die.
      find "$cgroup" -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \;
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || left=yes
    done
    [ -n "$left" ] || break
    sleep 0.1
  done
  rm -rf "$folder"
}
trap remove_all EXIT
trap '' PIPE

for cgroup in "${cgroups[@]}"; do
  mkdir "$cgroup"
  # Version 1 admits no process to a cpuset until it has these.
  for setting in cpuset.cpus cpuset.mems; do
    if [ -f "$cgroup/tasks" ] && [ -f "$cgroup/$setting" ]; then cat "$cgroup/../$setting" >"$cgroup/$setting"; fi
  done
done
(
  for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
  exec unshare --net --mount --cgroup --pid --mount-proc --kill-child bash "$0" "$folder" inside
) </dev/null >"$folder/log" 2>&1 &
engine=$!
disown
echo $engine >"$folder/pid"
read -r _ || true
