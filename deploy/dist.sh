#!/bin/sh
# Build the release archives, their checksums and the krew manifest into dist/.
# VERSION names the release; by default, git does.
set -eu
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
case $version in
*[!A-Za-z0-9.+_-]*)
  echo "VERSION may hold only letters, digits and . + _ -, not \"$version\"" >&2
  exit 1
  ;;
esac

# dist/ is replaced only by a complete set.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
mkdir "$work/dist"

for os in linux darwin; do
  for arch in amd64 arm64; do
    name=sexton_${version}_${os}_$arch
    echo "Building $name" >&2
    CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$work/$name/sexton" \
      -ldflags "-s -w -X github.com/sexton-hq/sexton/internal/cli.version=$version" ./cmd/sexton
    cp LICENSE "$work/$name"
    # COPYFILE_DISABLE keeps macOS's tar from adding ._ files.
    COPYFILE_DISABLE=1 tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$work/dist/$name.tar.gz" "$name"
  done
done

checksum=sha256sum
command -v sha256sum >/dev/null || checksum="shasum -a 256"
(cd "$work/dist" && $checksum -- *.tar.gz >SHA256SUMS)
deploy/krew.sh "$version" <"$work/dist/SHA256SUMS" >"$work/dist/sexton.yaml"

rm -rf dist
mv "$work/dist" dist
cat dist/SHA256SUMS
