#!/bin/sh
# Written by `jail enforce`. Starts AGENT_NAME inside a jail.

# Take this shim's folder off PATH, so that the name means the real program.
set -f
IFS=:
jail_path=
for jail_folder in $PATH; do
    [ "$jail_folder/AGENT_NAME" -ef "$0" ] || jail_path=${jail_path:+$jail_path:}$jail_folder
done
PATH=$jail_path

if JAIL_BINARY verify 2>/dev/null; then
    exec AGENT_NAME "$@"
fi
# These need no project, and people ask in the home folder, where no jail starts.
case $#:${1-} in
1:--version | 1:--help)
    jail_folder=${HOME-}/.local/share/jail-empty
    if (umask 077 && mkdir -p "$jail_folder") 2>/dev/null; then
        (cd "$jail_folder" && exec JAIL_BINARY --quiet -- AGENT_NAME "$1")
        jail_status=$?
        # A ceiling may refuse that folder as a project, and allow this one.
        [ $jail_status = 125 ] || exit $jail_status
    fi
    ;;
esac
exec JAIL_BINARY -- AGENT_NAME "$@"
