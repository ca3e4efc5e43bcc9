# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# What the tests of the release share: verdicts, and the commands of the manual.
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
top=$(readlink -f "$here/../..")
tools=${AMD_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/amd-exporter-tests}

fail() { echo "FAILED: $*" >&2; exit 1; }
pass() { echo "ok: $*"; }
usage() { sed -n '2,/^[^#]/s/^# //p' "$0" | grep -v '^shellcheck' >&2; exit 2; }

need() { # TOOL:PACKAGE...
    local pair
    for pair; do
        command -v "${pair%:*}" >/dev/null || fail "${pair%:*} is missing; install ${pair#*:}"
    done
}
need_downloads() { [ -e "$tools/done/ship" ] || fail "run first: tests/tools/install ship"; }

# Prints the lines of PAGE's blocks that are marked `sh ship`: those right under HEADING, or else all.
commands() { # PAGE [HEADING]
    awk -v wanted="${2:-}" '
        /^ *```/ { fenced = !fenced; marked = fenced && /```sh ship$/; next }
        !fenced && sub(/^#+ /, "") { heading = $0 }
        marked && (wanted == "" || heading == wanted) { sub(/^ +/, ""); print }' "$top/$1"
}
