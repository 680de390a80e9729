#!/bin/sh
# Install the Debian programs that the tests use. Without root, name the missing ones instead.
set -eu
PATH=$PATH:/usr/sbin:$(echo /usr/lib/postgresql/*/bin | tr ' ' :)
missing=
# DCMTK is known by dsrdump, because pynetdicom installs a storescu of its own.
for pair in dsrdump:dcmtk dciodvfy:dicom3tools redis-server:redis-server initdb:postgresql \
    Orthanc:orthanc chromium:chromium pdftotext:poppler-utils promtool:prometheus \
    docker-compose:docker-compose openssl:openssl gcc:gcc npm:npm; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -e /usr/share/orthanc/plugins/libOrthancDicomWeb.so ] || missing="$missing orthanc-dicomweb"
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    # shellcheck disable=SC2086
    apt-get install -y -qq --no-install-recommends $missing >/dev/null
else
    echo "Tests that need these Debian packages will be skipped:$missing" >&2
fi
