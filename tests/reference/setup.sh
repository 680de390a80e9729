#!/bin/sh
# Make .venv-reference: pyradiomics for the tests, and flash-radiomics for the benchmarks.
# Needs Python 3.11 with its headers, and a C compiler. Does nothing when already up to date.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
venv=${LOBEWISE_REFERENCE_VENV:-$here/../../.venv-reference}
wanted=$(cat "$here/requirements.txt" "$here/setup.sh" | cksum)
[ "$(cat "$venv/ready" 2>/dev/null)" = "$wanted" ] && exit 0

"${PYTHON:-python3.11}" -m venv "$venv"
install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
install -r "$here/requirements.txt"
# pyradiomics' build imports numpy without declaring it.
install --no-deps --no-build-isolation pyradiomics==3.0.1 flash-radiomics==1.0.0
echo "$wanted" > "$venv/ready"
