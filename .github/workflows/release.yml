# Publishes a release when its tag is pushed. docs/maintainers/releasing.md lists what the repository must set.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Compare the tag with the versions
        run: packaging/tag "$GITHUB_REF_NAME"
      - name: Check the repository's settings
        if: vars.REGISTRY == '' || env.HAS_LOGIN != 'true'
        env:
          HAS_LOGIN: ${{ secrets.REGISTRY_USERNAME != '' && secrets.REGISTRY_PASSWORD != '' }}
        run: |
          echo "::error::Set the variable REGISTRY, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD."
          exit 1
      - name: Install the tools
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal "$rust"
          rustup default "$rust"
          sudo apt-get update
          sudo apt-get install -y binutils gcc python3-venv rpm
          python3 -m venv target/zig
          target/zig/bin/pip install -r packaging/requirements.txt
      - run: packaging/release dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  registry:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the images and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          docker build --tag "$REGISTRY/amd-exporter:$version" .
          docker build --tag "$REGISTRY/amd-exporter:$version-amdsmi" --target amdsmi .
          yq --inplace '.image.repository = strenv(REGISTRY) + "/amd-exporter"' helm/values.yaml
          helm package helm --destination chart
      - name: Push them
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          login=("${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin)
          printenv REGISTRY_PASSWORD | docker login "${login[@]}"
          printenv REGISTRY_PASSWORD | helm registry login "${login[@]}"
          docker push --all-tags "$REGISTRY/amd-exporter"
          helm push chart/*.tgz "oci://$REGISTRY/charts"

  # Last, so that a release is announced only when all of it exists.
  publish:
    needs: registry
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: >-
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --prerelease="$PRERELEASE"
          --title "$GITHUB_REF_NAME" --notes "CHANGELOG.md lists the changes, and docs/package.md says how to install."
