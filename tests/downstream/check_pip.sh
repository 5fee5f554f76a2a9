#!/usr/bin/env bash
# Installs this checkout's last commit with pip from a git URL, and runs a program. It builds the
# whole library, and so takes minutes unless Bazel's cache has it.
set -euo pipefail

# shellcheck source=tests/downstream/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
python=$("$checkout/dev" environment python)/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

with_pip "$python" "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"
echo "passed"
