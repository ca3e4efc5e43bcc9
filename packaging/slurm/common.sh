# shellcheck shell=bash
# What amd-exporter's Slurm scripts share: the site's settings, finding Slurm, and the log.

# shellcheck disable=SC2034 # the scripts use these
{
    ASK_CONTROLLER=yes
    ADD_REPORT=yes
    run=${AMD_EXPORTER_PATH_ROOTFS:-}/run/amd-exporter
    node=${SLURMD_NODENAME:-${HOSTNAME%%.*}}
}
settings=${AMD_EXPORTER_PATH_ROOTFS:-}/etc/amd-exporter/slurm.env
# Slurm gives its scripts no PATH. Bash's own default is not exported, and includes the current folder.
[[ ${PATH@a} == *x* ]] || unset PATH
export PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
# shellcheck source=/dev/null
[ ! -r "$settings" ] || . <(tr -d '\r' <"$settings")

log() { # MESSAGE
    echo "amd-exporter ${0##*/}: $1" >&2
    logger --tag amd-exporter-slurm --priority daemon.warning -- "${0##*/}: $1" 2>/dev/null
}

is_on() { # VALUE
    [[ ! ${1,,} =~ ^(no|false|off|0)$ ]]
}

# The Slurm daemon that has started this script knows where Slurm and its settings are.
find_daemon() {
    local pid=$PPID
    while [ "${pid:-0}" -gt 1 ]; do
        if [[ $(readlink "/proc/$pid/exe") =~ /slurm(step)?d[^/]*$ ]]; then
            echo "/proc/$pid"
            return
        fi
        pid=$(sed -n 's/^PPid:\t//p' "/proc/$pid/status")
    done 2>/dev/null
}

# Puts Slurm's commands on the PATH, and sets SLURM_CONF if the daemon has it. Returns 1 if they were not found.
find_slurm() {
    local daemon folder beside_daemon=
    daemon=$(find_daemon)
    if [ -n "$daemon" ]; then
        beside_daemon=$(dirname "$(dirname "$(readlink "$daemon/exe")")")/bin
        : "${SLURM_CONF:=$(sed -zn '/^-f$/{n;p}' "$daemon/cmdline" | tr -d '\0')}"
        : "${SLURM_CONF:=$(sed -zn 's/^SLURM_CONF=//p' "$daemon/environ" | tr -d '\0')}"
    fi
    [ -z "${SLURM_CONF:-}" ] || export SLURM_CONF
    for folder in "${SLURM_BIN:-}" "$beside_daemon" "$(dirname "$(command -v squeue)")" \
        /opt/*/bin /opt/slurm*/*/bin /usr/local/*/bin /cm/shared/apps/slurm/current/bin; do
        # This runs as root, so a program that another user owns is taken only if the site names it.
        if [[ $folder == /* && -x $folder/squeue ]] && [[ $folder == "${SLURM_BIN:-}" || -O $folder/squeue ]]; then
            PATH=$folder:$PATH
            return
        fi
    done
    log "cannot find Slurm's commands; set SLURM_BIN in $settings"
    return 1
}

# The other jobs that have a file and no step. Each is an idle salloc, or has lost its epilog.
jobs_without_steps() {
    local with_steps other
    with_steps=$(grep -aho '^slurmstepd: \[[0-9]*\.' /proc/[0-9]*/cmdline 2>/dev/null)
    for other in "$run"/jobs/[0-9]*; do
        other=${other##*/}
        [[ $other == "${SLURM_JOB_ID:-}" || ! $other =~ ^[0-9]+$ || $with_steps == *"[$other."* ]] || echo "$other"
    done
}

# For a job whose epilog never ran. A file that is newer than Slurm's answer is that of a new run.
end_job() { # ID FILE_FROM_BEFORE_THE_QUESTION
    [ "$run/jobs/$1" -nt "$2" ] && return
    rm -f "$run/jobs/$1" "$run/jobs/.$1.output"
    log "job $1 has ended without its epilog, and stops paying now"
}
