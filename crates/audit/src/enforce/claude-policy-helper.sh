#!/bin/sh
# Written by `jail enforce`. Claude Code runs this as it starts, and exits if it fails.
# The empty object leaves the managed settings as they are.

# These commands call no model, and have to change the installation outside.
case $(PATH=/usr/bin:/bin; tr '\0' '\n' <"/proc/$PPID/cmdline" | sed -n 2,3p | tr '\n' ' ') in
"update "* | "upgrade "* | "install "* | "setup-token "* | "mcp add " | "mcp remove " | \
    "plugin install " | "plugin update " | "plugin uninstall " | "plugin marketplace ") ;;
*) JAIL_BINARY verify || exit 2 ;;
esac
echo '{}'
