#!/bin/sh
# Print the krew manifest of a release. The argument is its version, and the input
# the checksums of its archives.
set -eu
release=$1

# Krew takes only semantic versions, so any other becomes a pre-release.
version=v${release#v}
if ! echo "$version" | grep -Eqx 'v(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}([-+][A-Za-z0-9.+-]+)?'; then
  version=v0.0.0-dev-$(echo "$release" | tr '._+' '---')
fi

cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: sexton
spec:
  version: $version
  homepage: https://github.com/sexton-hq/sexton
  shortDescription: Explain and free what is stuck terminating
  description: |
    Finds objects that hang in Terminating, follows each to its cause, and
    removes a finalizer that nobody else will. It needs only a kubeconfig.
  platforms:
END
while read -r sum archive; do
  name=${archive%.tar.gz}
  platform=${name#"sexton_${release}_"}
  cat <<END
    - selector:
        matchLabels: {os: ${platform%_*}, arch: ${platform#*_}}
      uri: https://github.com/sexton-hq/sexton/releases/download/$release/$archive
      sha256: "$sum"
      files:
        - {from: $name/sexton, to: .}
        - {from: $name/LICENSE, to: .}
      bin: sexton
END
done
