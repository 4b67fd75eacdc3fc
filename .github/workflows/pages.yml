# Publishing needs "Source: GitHub Actions" under the repository's Settings → Pages.
name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages-${{ github.ref }}

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      HDATTENTION_CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # For npm, which fetches the Python that runs in the pages. .ci/run fails without that Python.
      - uses: actions/setup-node@v6
        with:
          node-version: "22"
      - run: .ci/run
      # Without its models this chapter says "Not run", and the build still succeeds.
      - name: Refuse to publish without the real transformers
        if: github.event_name != 'pull_request'
        run: |
          if ! grep -q truncation.csv _build/html/chapters/real_transformers.html; then
            echo "::error::The chapter on real transformers was not run. See the log above, and run this job again."
            exit 1
          fi
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  publish:
    if: github.ref == 'refs/heads/main' && github.event_name != 'pull_request'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
