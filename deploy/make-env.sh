#!/bin/sh
# Write the random secrets that docker-compose.yml needs to a private file: .env, or the one named.
set -eu
file=${1:-$(dirname "$0")/../.env}
if [ -e "$file" ]; then
    echo "$file exists, and the database may be using its password. Nothing was changed." >&2
    exit 1
fi
umask 077
for name in LOBEWISE_API_TOKEN POSTGRES_PASSWORD REDIS_PASSWORD GRAFANA_PASSWORD; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done > "$file"
echo "Wrote $file"
