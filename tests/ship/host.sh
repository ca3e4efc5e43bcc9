# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# A host to install on. It has its own mounts, processes and network, and its system folders are overlays in memory.
# shellcheck source=tests/ship/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

scratch=/run/ship
unit=amd-exporter.service
config=/etc/amd-exporter/config.toml
doc=/usr/share/doc/amd-exporter
link=/etc/systemd/system/multi-user.target.wants/$unit

# Starts the script again on such a host, in a copy of the checkout. The copy shares the real target folder.
enter_host() { # ARGUMENT...
    local folder
    # Only the unshare below makes a script process 1.
    if [ $$ != 1 ] || [ -z "${SHIP_HOST:-}" ]; then
        [ "$(id -u)" = 0 ] || fail "this needs root"
        need systemd-analyze:systemd curl:curl ip:iproute2 unshare:util-linux mount:mount sudo:sudo git:git
        SHIP_HOST=1 exec unshare --mount --pid --net --fork --kill-child --mount-proc "$0" "$@"
    fi

    mount -t tmpfs -o mode=755 run /run
    mkdir -p $scratch/checkout "$top/target" /run/systemd/system
    git -C "$top" ls-files -z --cached --others --exclude-standard |
        tar -C "$top" --null --files-from - --ignore-failed-read -c | tar -C $scratch/checkout -x
    ln -s "$top/target" $scratch/checkout
    cd $scratch/checkout || exit
    rm -rf dist

    for folder in etc usr var lib; do
        [ ! -L /$folder ] || continue
        mkdir -p $scratch/$folder/{upper,work}
        mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$scratch/$folder/upper,workdir=$scratch/$folder/work" /$folder
    done
    ip link set lo up
    # Container images forbid starting services and leave documentation out.
    rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/*
    # In the real program's place, since sudo, apt and rpm each set a PATH of their own.
    cp /bin/systemctl /bin/systemctl.real
    cp "$here/systemctl" /bin/systemctl
}

# Runs COMMAND, answers yes to its questions, and leaves its output in $scratch/said.
run() { # COMMAND...
    : >$scratch/asked
    "$@" < <(yes) >$scratch/said 2>&1 || fail "$*: $(cat $scratch/said)"
}
said() { grep -qE -- "$1" $scratch/said || fail "\"$1\" is not in: $(cat $scratch/said)"; }
refuses() { # MESSAGE COMMAND...
    ! "${@:2}" >$scratch/said 2>&1 || fail "${*:2} succeeded"
    said "$1"
}
# Whether the last `run` gave systemctl this verb for the unit.
asked() { grep -qE "(^| )$1 amd-exporter" $scratch/asked; }

# Runs the commands under a heading of the manual, as they are written, and notes them for `all`.
follow() { # PAGE HEADING [WRAPPER...]
    local script
    script=$(commands "$1" "$2")
    [ -n "$script" ] || fail "$1 has no commands under \"$2\""
    run "${@:3}" bash -euo pipefail -c "$script"
    echo "$script" >>"${SHIP_FOLLOWED:-/dev/null}"
}

scrape() { # PORT
    curl -fs --noproxy '*' --max-time 10 -o $scratch/metrics "http://127.0.0.1:$1/metrics" ||
        fail "nothing is served on port $1: $(cat $scratch/journal)"
}

# What holds for every format once its service runs.
check_installed() {
    local page target
    [ -L $link ] || fail "the unit is not enabled"
    [ "$(stat -c '%U %a' /run/amd-exporter)" = "root 755" ] || fail "/run/amd-exporter is not root's and listable"
    scrape 9450
    [ -S /run/amd-exporter/api/socket ] || fail "the service has no socket: $(cat $scratch/journal)"
    grep -qF "amd_exporter_build_info{version=\"$(packaging/tag | cut -c2-)\"} 1" $scratch/metrics ||
        fail "the service does not have the version of Cargo.toml"
    for target in $doc/{LICENSE,docs/package.md,examples/rules.yml} /usr/share/man/man1/amd-exporter.1.gz \
        /usr/share/amd-exporter/{slurm/prolog,dashboards/fleet.json}; do
        [ -s "$target" ] || fail "$target is missing"
    done
    while IFS=: read -r page target; do
        [ -e "${page%/*}/$target" ] || fail "$page links to $target, which is not installed"
    done < <(grep -roP --include='*.md' '\]\(\K[^):#]+(?=[)#])' $doc)
    pass "the installed binary serves with the installed config, and the manual's links work"
}

# Runs COMMAND, which upgrades the package, over an edited config and a pause marker.
check_upgrade() { # COMMAND...
    sed -i -e 's/^#web.listen-address.*/web.listen-address = "127.0.0.1:9451"/' -e 's/^#demo/demo/' $config
    touch /run/amd-exporter/pause.1
    run "$@"
    [ -e /run/amd-exporter/pause.1 ] || fail "the upgrade removed a pause marker"
    scrape 9451
    [ "$(grep -c '^amd_gpu_up{.* 1$' $scratch/metrics)" = 8 ] || fail "the edited config does not give the demo's GPUs"
    [ "$(stat -c '%U %a' /var/lib/amd-exporter/state.json)" = "amd-exporter 600" ] || fail "no state was saved"
    pass "an upgrade restarts the service, and keeps an edited config and a pause marker"
}

# Runs COMMAND, which replaces the package, while the service is switched off.
check_stays_off() { # COMMAND...
    run systemctl disable --now $unit
    run "$@"
    [ ! -L $link ] || fail "an upgrade enabled a disabled unit"
    ! systemctl is-active $unit || fail "an upgrade started a disabled unit"
    run systemctl enable --now $unit
    pass "a disabled unit stays so"
}

check_gone() { # PATH...
    local path
    ! systemctl is-active $unit || fail "the service still runs"
    for path in /usr/bin/amd-exporter /usr/share/amd-exporter $doc $link "$@"; do
        ! stat "$path" &>/dev/null || fail "$path was left"
    done
}
