#!/bin/sh
# Run npm. Where it is missing, skip what it would have done, unless CI is set.
if command -v npm >/dev/null; then
    exec npm "$@"
fi
echo "npm is not installed, so this was not run: npm $*" >&2
[ -z "${CI:-}" ]
