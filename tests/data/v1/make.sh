#!/bin/sh
# Has `jail` write each of its stored formats. README.md says where this was run.
set -eu

enter() {
    mkdir ~/"$1"
    cd ~/"$1"
}

repository() {
    git init -q --template=
    echo hello >README
    git add README
    git commit -qm first
}

enter edited
echo before >edited
echo deleted >deleted
echo renamed >old-name
echo 'echo script' >script
printf '\377\000binary' >binary
echo odd >"$(printf 'not-utf8-\377')"
mkdir -m 750 old-folder
echo inner >old-folder/inner
chmod 600 old-folder/inner
ln -s edited old-link
jail -- sh -ec '
    echo after >edited
    echo more >>binary
    rm -r deleted old-folder old-link not-utf8-*
    mv old-name new-name
    chmod 755 script
    ln -s script new-link
    mkdir new-folder
    echo new >new-folder/new'
API_KEY=made-up jail --mode landlock --policy /tmp/key.toml -- sh -c '
    echo remembered >~/note
    echo evil >.envrc
    curl -s https://refused.test/
    curl -s -H "Authorization: Bearer $API_KEY" https://api.test/
    exit 3' || [ $? = 3 ]

enter committed
repository
echo uncommitted >>README
jail -- sh -ec 'echo new >new; git add -A; git commit -qm second'

# The launcher is killed, so this run's last line is missing. One file is too large to be kept.
enter killed
echo before >small
truncate -s 300M large
mkfifo /tmp/output
jail -- sh -ec 'echo after >small; echo after >large; echo ready; sleep 60' >/tmp/output &
read -r _ </tmp/output
kill -KILL $!
wait $! || sleep 1

enter masked
repository
echo TOKEN=canary >.env
jail -- sh -ec 'git update-index --add --cacheinfo "100644,$(git rev-parse HEAD:README),.env"'

enter remote
repository
jail -- git remote add origin git@github.com:me/app.git

enter trusted
printf '[environment]\nset = { GRANTED = "yes" }\n' >.jail.toml
jail trust --yes

enter agent
mkdir -p ~/.claude/skills/old
echo user >~/.claude/CLAUDE.md
echo skill >~/.claude/skills/old/SKILL.md
echo '{"model": "user", "theme": "user", "gone": 1}' >~/.claude/settings.json
PATH=/tmp/bin:/opt/jail/bin jail --profile claude -- /bin/sh -ec '
    PATH=/usr/bin:/bin
    cd ~/.claude
    echo agent >>CLAUDE.md
    sed -i "/model/s/user/agent/" settings.json
    login="\"accessToken\": \"made-up-access\", \"refreshToken\": \"made-up-refresh\""
    echo "{\"claudeAiOauth\": {$login, \"expiresAt\": 1}}" >.credentials.json'

enter tools
mkdir -p ~/.local/bin
cat >~/.local/bin/npm <<'END'
#!/bin/sh
echo '{"registry": "https://old-registry.test/"}'
END
chmod 755 ~/.local/bin/npm
JAVA_HOME=/usr PATH=~/.local/bin:$PATH jail --profile npm -- true
