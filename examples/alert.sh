#!/bin/sh
# alert.sh MOUNTPOINT [COMMAND...]: runs COMMAND for each new event that needs a person, with the
# event's line on its standard input. Without a command it prints the line.
#
#     alert.sh /mnt/topofs mail -s "topofs alert" oncall
set -eu

if [ $# -eq 0 ] || [ ! -r "$1/events" ]; then
    echo "usage: $0 MOUNTPOINT [COMMAND...], where MOUNTPOINT is a topofs mount" >&2
    exit 2
fi
events=$1/events
shift
[ $# -gt 0 ] || set -- cat

# -F follows the log across a rotation and a remount.
tail -n 0 -F "$events" | while IFS= read -r event; do
    # Text from users and workers is quoted, and could imitate a field: match only before it.
    case "${event%%\"*} " in
    *" event=health "*" to=down "* | *" event=health "*" to=degraded "* | \
        *" event=supervisor-lost "*" to=lost "* | *" event=rollout-failed "* | \
        *" event=auto-rollback "* | *" event=rollout-paused "* | \
        *" event=run-failed "* | *" event=run-skipped "*)
        printf '%s\n' "$event" | "$@" || echo "$0: could not send: $event" >&2
        ;;
    esac
done
