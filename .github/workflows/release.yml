# Pushing a tag such as v1.2.3 makes a release with the wheel, the chart and the image.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  version:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Refuse a tag that differs from the versions
        run: |
          require() {
            grep --quiet --line-regexp --fixed-strings "$2" "$1" && return
            echo "::error file=$1::The tag $GITHUB_REF_NAME needs this line in $1: $2"
            exit 1
          }
          version=${GITHUB_REF_NAME#v}
          require pyproject.toml "version = \"$version\""
          require deploy/chart/Chart.yaml "version: $version"
          require deploy/chart/Chart.yaml "appVersion: $version"

  test:
    needs: version
    uses: ./.github/workflows/test.yml

  build:
    needs: version
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel
        run: pip wheel --no-deps --wheel-dir dist .
      - name: Package the chart
        run: helm package deploy/chart --destination dist
      - uses: docker/setup-qemu-action@v4
        with:
          platforms: arm64
      - uses: docker/setup-buildx-action@v4
      - name: Build the image
        run: |
          version=${GITHUB_REF_NAME#v}
          docker buildx build --file deploy/Dockerfile --platform linux/amd64,linux/arm64 \
            --tag "brokersync:$version" --output "type=oci,dest=dist/brokersync-$version.oci.tar" .
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Only this job may write, and it runs nothing from the repository or its dependencies.
  publish:
    needs: [test, build]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum brokersync-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes brokersync-* SHA256SUMS
