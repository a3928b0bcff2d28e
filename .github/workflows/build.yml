# Tests Deskhand, builds its installers and smoke-tests them. docs/install.md lists the secrets for signing.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  test-linux:
    runs-on: ubuntu-24.04
    container:
      image: python:3.15-bookworm
      options: --init --shm-size=2g
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2 # for Ollama
      - uses: actions/setup-node@v6 # for the web libraries that the browser tests use
        with:
          node-version: 26
      - run: .ci/run
      - name: Type-check for Windows and macOS
        run: |
          .venv/bin/mypy --platform win32
          .venv/bin/mypy --platform darwin

  test-portable:
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2025, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/environment
      - run: uv run --no-sync pytest @tests/portable.txt

  linux:
    runs-on: ubuntu-24.04
    container:
      image: python:3.15-bookworm # a build runs on no C library older than the one it was made with
      options: --init --shm-size=2g --privileged # the clean root needs mounts and namespaces
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install the tools
        run: |
          git config --global --add safe.directory '*'
          pip install uv
          python installer/bootstrap.py run --version
          apt-get install -y --no-install-recommends debootstrap iproute2 xvfb xauth openbox trayer dbus at-spi2-core mousepad
          uv sync --frozen --group installers
      - run: uv run --no-sync python -m installer
      - run: installer/linux/check-in-clean-root bookworm
      - run: installer/linux/check-in-clean-root trixie
      - run: installer/check-with-python
      - uses: actions/upload-artifact@v6
        with:
          name: linux
          path: dist/deskhand*
          if-no-files-found: error

  windows:
    runs-on: windows-2025
    timeout-minutes: 60
    env:
      SIGN: ${{ github.event_name != 'pull_request' && secrets.WINDOWS_CERTIFICATE != '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/environment
      - run: choco install nsis --yes --no-progress
      - name: Import the signing certificate
        if: env.SIGN == 'true'
        shell: pwsh
        env:
          CERTIFICATE: ${{ secrets.WINDOWS_CERTIFICATE }}
          PASSWORD: ${{ secrets.WINDOWS_CERTIFICATE_PASSWORD }}
        run: |
          $file = Join-Path $env:RUNNER_TEMP signing.pfx
          [IO.File]::WriteAllBytes($file, [Convert]::FromBase64String($env:CERTIFICATE))
          $password = ConvertTo-SecureString $env:PASSWORD -AsPlainText -Force
          $imported = Import-PfxCertificate $file -CertStoreLocation Cert:\CurrentUser\My -Password $password
          Remove-Item $file
          "WINDOWS_SIGNING_THUMBPRINT=$(($imported | Where-Object HasPrivateKey).Thumbprint)" >> $env:GITHUB_ENV
          $tools = Get-Item "${env:ProgramFiles(x86)}\Windows Kits\10\bin\*\x64\signtool.exe"
          $tools[-1].DirectoryName >> $env:GITHUB_PATH
      - run: uv run --no-sync python -m installer
      - run: uv run --no-sync python tests/smoke_windows.py dist/*-setup.exe
      - uses: actions/upload-artifact@v6
        with:
          name: windows
          path: dist/*.exe
          if-no-files-found: error

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    env:
      SIGN: ${{ github.event_name != 'pull_request' && secrets.MACOS_CERTIFICATE != '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/environment
      - name: Import the signing certificate
        if: env.SIGN == 'true'
        env:
          CERTIFICATE: ${{ secrets.MACOS_CERTIFICATE }}
          PASSWORD: ${{ secrets.MACOS_CERTIFICATE_PASSWORD }}
          APPLE_ID: ${{ secrets.APPLE_ID }}
          APPLE_TEAM_ID: ${{ secrets.APPLE_TEAM_ID }}
          APPLE_APP_PASSWORD: ${{ secrets.APPLE_APP_PASSWORD }}
        run: |
          keychain=$RUNNER_TEMP/signing.keychain-db lock=$(uuidgen)
          security create-keychain -p "$lock" "$keychain"
          security set-keychain-settings "$keychain" # it never locks by itself
          security unlock-keychain -p "$lock" "$keychain"
          security list-keychains -d user -s "$keychain" login.keychain-db
          base64 --decode <<<"$CERTIFICATE" >"$RUNNER_TEMP/signing.p12"
          security import "$RUNNER_TEMP/signing.p12" -k "$keychain" -P "$PASSWORD" -T /usr/bin/codesign
          rm "$RUNNER_TEMP/signing.p12"
          security set-key-partition-list -S apple-tool:,apple: -k "$lock" "$keychain" >/dev/null
          identity=$(security find-identity -v -p codesigning "$keychain" | awk '/Developer ID Application/ { print $2; exit }')
          echo "MACOS_SIGNING_IDENTITY=${identity:?The certificate is not a Developer ID}" >>"$GITHUB_ENV"
          if [ -n "$APPLE_ID" ]; then
            xcrun notarytool store-credentials deskhand --apple-id "$APPLE_ID" --team-id "$APPLE_TEAM_ID" --password "$APPLE_APP_PASSWORD"
            echo MACOS_NOTARY_PROFILE=deskhand >>"$GITHUB_ENV"
          fi
      - run: uv run --no-sync python -m installer
      - name: Install from the disk image, and run the smoke test
        run: |
          hdiutil attach -nobrowse -readonly -mountpoint "$RUNNER_TEMP/image" dist/*.dmg
          ditto "$RUNNER_TEMP/image/Deskhand.app" /Applications/Deskhand.app
          hdiutil detach "$RUNNER_TEMP/image"
          test "$(plutil -extract LSUIElement raw /Applications/Deskhand.app/Contents/Info.plist)" = true
          uv run --no-sync python tests/smoke.py /Applications/Deskhand.app/Contents/MacOS/deskhand
      - uses: actions/upload-artifact@v6
        with:
          name: macos
          path: dist/*.dmg
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [test-linux, test-portable, linux, windows, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Draft a release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          LINUX_SIGNING_KEY: ${{ secrets.LINUX_SIGNING_KEY }}
        run: |
          ls "deskhand-${GITHUB_REF_NAME#v}-py3-none-any.whl" # the tag names the version that was built
          sha256sum deskhand* >SHA256SUMS
          if [ -n "$LINUX_SIGNING_KEY" ]; then
            gpg --batch --import <<<"$LINUX_SIGNING_KEY"
            gpg --batch --armor --detach-sign SHA256SUMS
          fi
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes deskhand* SHA256SUMS*
