#!/bin/sh
# Unpack the npm packages that these tests use into .peers. They need none of their dependencies.
set -eu
cd "$(dirname "$0")/../.."
for package in @ohif/app@3.12.10 @medplum/core@5.2.13 @medplum/definitions@5.2.13; do
    folder=.peers/node_modules/${package%@*}
    mkdir -p "$folder"
    archive=$(cd .peers && npm pack --silent "$package")
    tar -xzf ".peers/$archive" -C "$folder" --strip-components 1
    rm ".peers/$archive"
done
