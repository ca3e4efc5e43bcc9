# shellcheck shell=bash
# Sourced by each build-FORMAT, whose arguments are BINARY OUTPUT_FOLDER [NATIVE_BINARY].
# It lays out the files that every format ships in $tree, inside the temporary folder $work.
# shellcheck source=packaging/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
[ $# = 2 ] || [ $# = 3 ] || usage
binary=$1 output=$2 native=$(readlink -m -- "${3:-$1}")
inspect "$binary"
"$native" --version >/dev/null || fail "$native does not run here; add a build for this machine as the third argument"
mkdir -p -- "$output"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/tree
doc=usr/share/doc/amd-exporter
put() { install -D -m "$1" -- "$2" "$tree/$3"; }
write() { mkdir -p "$tree/${1%/*}" && cat >"$tree/$1"; }

put 755 "$binary" usr/bin/amd-exporter
put 644 "$here/deb/config.toml" etc/amd-exporter/config.toml
put 644 "$here/deb/amd-exporter.service" usr/lib/systemd/system/amd-exporter.service
put 644 "$here/deb/sysusers.conf" usr/lib/sysusers.d/amd-exporter.conf
put 644 "$here/deb/tmpfiles.conf" usr/lib/tmpfiles.d/amd-exporter.conf
"$native" man | gzip -9n | write usr/share/man/man1/amd-exporter.1.gz
"$native" completions bash | write usr/share/bash-completion/completions/amd-exporter
"$native" completions zsh | write usr/share/zsh/site-functions/_amd-exporter
"$native" completions fish | write usr/share/fish/vendor_completions.d/amd-exporter.fish
install -D -m 755 -t "$tree/usr/share/amd-exporter/slurm" "$here"/slurm/{prolog,epilog,health-check}
install -m 644 -t "$tree/usr/share/amd-exporter/slurm" "$here/slurm/common.sh"
install -D -m 644 -t "$tree/usr/share/amd-exporter/dashboards" "$top"/dashboards/*.json
install -D -m 644 -t "$tree/$doc/examples" "$here"/deb/examples/* "$top"/alerts/{rules,maintenance,alertmanager}.yml
put 644 "$here/node-problem-detector/amd-gpu.json" $doc/examples/node-problem-detector.json
install -m 644 "$top"/{README.md,CHANGELOG.md,NOTICE,LICENSE} "$tree/$doc"
cp -r --no-preserve=mode "$top/docs" "$tree/$doc"

# The manual links to a few other files of the checkout. They go along, so that those links work once installed.
while IFS=: read -r page link; do
    linked=$(realpath -ms --relative-to="$top" "$top/$(dirname "$page")/$link")
    if [[ $linked = ../* || -e $tree/$doc/$linked || ! -e $top/$linked ]]; then continue; fi
    (cd "$top" && find -L "$linked" -maxdepth 1 -type f -exec install -D -m 644 {} "$tree/$doc/{}" \;)
done < <(cd "$tree/$doc" && grep -roP --include='*.md' '\]\(\K[^):#]+(?=[)#])' README.md CHANGELOG.md docs)
