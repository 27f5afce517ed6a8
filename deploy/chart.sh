#!/bin/sh
# chart.sh VERSION REPOSITORY: package the chart into dist/, with that image as its default.
set -eu
cd "$(dirname "$0")/.."
version=${1#v} repository=$2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R deploy/helm/sexton "$work"
sed "s|^  repository: sexton\$|  repository: $repository|" deploy/helm/sexton/values.yaml >"$work/sexton/values.yaml"
helm package "$work/sexton" --version "$version" --app-version "$version" --destination "${DIST:-dist}"
