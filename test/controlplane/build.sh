#!/bin/sh
# build.sh PROGRAM...: print the folder that holds these control-plane programs.
# That is KUBEBUILDER_ASSETS if it has them all; otherwise they are built, once,
# into the user's cache folder.
set -eu
cd "$(dirname "$0")"

version=$(grep -o 'k8s.io/kubernetes v[0-9.]*' go.mod | cut -d' ' -f2)
minor=$(echo "$version" | cut -d. -f2)
stamp=k8s.io/component-base/version
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sexton/controlplane-$version

dir=${KUBEBUILDER_ASSETS:-$cache}
for program; do
  [ -x "$dir/$program" ] || dir=$cache
done

for program; do
  [ -x "$dir/$program" ] && continue
  package=k8s.io/kubernetes/cmd/$program
  [ "$program" = etcd ] && package=go.etcd.io/etcd/server/v3
  [ "$program" = etcdutl ] && package=go.etcd.io/etcd/etcdutl/v3
  echo "Building $program into $dir. This happens once; kube-apiserver takes about 12 CPU-minutes." >&2
  mkdir -p "$dir"
  # Clients reject a server whose version is not stamped.
  CGO_ENABLED=0 go build -gcflags=all=-dwarf=false -o "$dir/$program.$$" \
    -ldflags "-s -w -X $stamp.gitVersion=$version -X $stamp.gitMajor=1 -X $stamp.gitMinor=$minor" "$package"
  mv "$dir/$program.$$" "$dir/$program"
done
echo "$dir"
