name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:  # A release runs it first.
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          fetch-depth: 0  # The upgrade tests install released commits.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test
