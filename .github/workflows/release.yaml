# A tag such as v0.2.0 publishes the archives, the image and the chart.
#
# The repository needs the variable REGISTRY, as HOST/OWNER. The secrets REGISTRY_USER and
# REGISTRY_PASSWORD are its login; without them the workflow's own token is used.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: write
  packages: write

jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      TAG: ${{ github.ref_name }}
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - name: Check the settings
        run: ': "${REGISTRY:?set the variable REGISTRY to HOST/OWNER}"'
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The tests build earlier releases.
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: azure/setup-helm@v4
      - run: make test
      - name: Build the archives and the chart
        run: |
          make dist VERSION="$TAG"
          deploy/chart.sh "$TAG" "$REGISTRY/sexton"
      - name: Push the image and the chart
        env:
          LOGIN: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          make image VERSION="$TAG" PUSH="$REGISTRY/sexton:${TAG#v}"
          helm push "dist/sexton-${TAG#v}.tgz" "oci://$REGISTRY/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --generate-notes)
          [[ $TAG != *-* ]] || flags+=(--prerelease)
          gh release create "$TAG" "${flags[@]}" dist/*.tar.gz dist/*.tgz dist/SHA256SUMS dist/sexton.yaml
