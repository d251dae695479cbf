#!/bin/sh
# Runs as root while the image is built. The options arrive as PROFILES and TERMINALS.
set -eu
umask 022
cd "$(dirname "$0")"

fail() {
    printf 'jail: %s\n      %s\n' "$1" "$2" >&2
    exit 1
}

# Everything is checked before anything is installed.
[ "$(id -u)" = 0 ] || fail "only root can install the Feature" "let a dev container tool run this script"
[ -f jail ] || fail "the Feature's folder holds no binary" "use the folder that 'cargo xtask dist' makes"
[ -x jail ] || chmod 755 jail
known=$(./jail generate profiles) || fail "the binary doesn't run here" "build it for $(uname -m)"

# The tool passes on an option that the Feature doesn't declare, and lists every option in this file.
set -f
if [ -f devcontainer-features.env ]; then
    for name in $(sed -n 's/^\([A-Z0-9_]*\)=.*/\1/p' devcontainer-features.env | tr '[:upper:]' '[:lower:]'); do
        case $name in
        profiles | terminals | version | _*) ;;
        *) fail "the Feature has no option '$name'" "in devcontainer.json, use 'profiles' or 'terminals'" ;;
        esac
    done
fi

case ${TERMINALS:=true} in
true | false) ;;
*) fail "the option 'terminals' is '$TERMINALS'" "in devcontainer.json, set it to true or false" ;;
esac

options=
for profile in $(printf %s "${PROFILES-claude}" | tr , ' '); do
    printf '%s\nnone\n' "$known" | grep -qxF -e "$profile" ||
        fail "the option 'profiles' names '$profile', and there is no such profile" \
            "in devcontainer.json, use any of: $(printf %s "$known" | tr '\n' ' ')"
    options="$options --profile $profile"
done

mkdir -p /usr/local/bin
install -m 755 jail /usr/local/bin/jail
sed "s/ PROFILE_OPTIONS/$options/" jail-shell >/usr/local/bin/jail-shell
chmod 755 /usr/local/bin/jail-shell

/usr/local/bin/jail enforce install

[ "$TERMINALS" = true ] || exit 0

# `docker exec` and editors start shells that no entrypoint sees.
mkdir -p /etc/fish/conf.d
install -m 644 terminal.sh /etc/jail/terminal.sh
cat >/etc/fish/conf.d/jail-terminal.fish <<'EOF'
if status is-interactive; and isatty stdin; and not /usr/local/bin/jail verify 2>/dev/null
    exec env SHELL=(status fish-path) /usr/local/bin/jail-shell
end
EOF
# A jail may not write an rc file, so zsh's menu for new users would open in every terminal.
echo 'zsh-newuser-install() { :; }' >/etc/jail/zshenv
chmod 644 /etc/jail/zshenv /etc/fish/conf.d/jail-terminal.fish
install -m 755 hook-shells /etc/jail/hook-shells
/etc/jail/hook-shells
if command -v dpkg >/dev/null; then
    mkdir -p /etc/dpkg/dpkg.cfg.d
    echo 'post-invoke=if [ -x /etc/jail/hook-shells ]; then /etc/jail/hook-shells; fi' >/etc/dpkg/dpkg.cfg.d/jail
fi
