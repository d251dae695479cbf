top=${0%/*}/..

is_surely_absent() {
	# The first two always ask jail, which renews the cache. The other two must never do nothing.
	case ${0##*/} in pre-commit | pre-push | push-to-checkout | configured) return 1 ;; esac
	[ -s "$top/cache" ] && [ -r "$top/cache" ] || return 1
	for file in "$top"/../worktrees/*/config.worktree; do
		[ ! -e "$file" ] || [ "$top/cache" -nt "$file" ] || return 1
	done
	while IFS= read -r line; do
		case $line in
		folder:*) [ ! -x "${line#*:}/${0##*/}" ] || return 1 ;;
		config:*) [ ! -e "${line#*:}" ] || [ "$top/cache" -nt "${line#*:}" ] || return 1 ;;
		*) return 1 ;;
		esac
	done <"$top/cache"
}
is_surely_absent && exit 0

# PATH isn't searched for jail, since it may lead into the project. /jail exists only inside a jail.
[ -x "$jail" ] || [ ! -x /jail/bin/jail ] || jail=/jail/bin/jail
if [ ! -x "$jail" ]; then
	printf '%s\n' "jail: the ${0##*/} hook didn't run: $jail is missing" \
		"      reinstall jail and run: jail hooks install" \
		"      or, to run hooks unjailed: git config --unset-all include.path jail-hooks/config" >&2
	exit 125
fi
export PATH="${PATH:+$PATH:}$more"
exec "$jail" hooks run -- "$0" "$@"
