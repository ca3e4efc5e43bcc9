# shellcheck shell=bash
# Runs shell functions as stages, side by side where their order allows, and prints each one's output and seconds.

logs=$(mktemp -d)
stages=()
# Job control gives each stage a process group, so that an interrupted run can end all of it.
set -m
clean_up() {
    local group
    # A stage that has ended is still listed, and must not keep the others from being ended.
    for group in $(jobs -p); do kill -- "-$group" 2>/dev/null || true; done
    wait
    rm -r "$logs"
}
trap clean_up EXIT

# Starts the function NAME once the EARLIER stages have passed. If `chosen` names any stages, only those run.
stage() { # NAME [EARLIER...]
    # shellcheck disable=SC2154 # the caller sets it
    if [ ${#chosen[@]} != 0 ] && [[ " ${chosen[*]} " != *" $1 "* ]]; then
        echo passed >"$logs/$1.outcome"
        return
    fi
    stages+=("$1")
    run_stage "$@" </dev/null &
}

run_stage() { # NAME [EARLIER...]
    local name=$1 earlier started status outcome=passed
    for earlier in "${@:2}"; do
        until [ -s "$logs/$earlier.outcome" ]; do sleep 1; done
        if [ "$(<"$logs/$earlier.outcome")" != passed ]; then
            printf '%-12s not run, since %s did not pass\n' "$name" "$earlier" >"$logs/$name.line"
            echo skipped >"$logs/$name.outcome"
            return
        fi
    done

    started=$SECONDS
    # Within `if` or `||`, bash would ignore every failure in the function but the last.
    set +e
    (
        set -e
        "$name"
    ) &>"$logs/$name.log"
    status=$?
    set -e
    [ $status = 0 ] || outcome=FAILED
    printf '%-12s %s in %4d s, from %4d to %4d s\n' "$name" $outcome $((SECONDS - started)) $started $SECONDS >"$logs/$name.line"
    flock "$logs" cat <(printf '\n== ') "$logs/$name.line" "$logs/$name.log"
    echo $outcome >"$logs/$name.outcome"
}

# Waits for all stages. The end of each failed one's output comes last, where a reader looks first.
finish() {
    local name status=0
    wait
    [ ${#stages[@]} != 0 ] || { echo "no such stage: ${chosen[*]}" >&2 && return 2; }
    for name in "${stages[@]}"; do
        [ "$(<"$logs/$name.outcome")" = FAILED ] || continue
        printf '\n== the end of %s\n' "$name"
        tail -n 60 "$logs/$name.log"
        status=1
    done
    printf '\n== %d s in all\n' $SECONDS
    for name in "${stages[@]}"; do cat "$logs/$name.line"; done
    return $status
}
