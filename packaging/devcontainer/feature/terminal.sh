# Read by bash and zsh. It moves an interactive shell into a jail.
#
# An editor reads the environment through `bash -ic`, and that shell has to stay outside.
if [ -t 0 ] && [ -z "${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}" ] && [ "${-#*i}" != "$-" ]; then
    # A shell that can't fork abandons this file and shows its prompt, and a jailed program can use up
    # the container's processes. So until the shell knows that it is jailed, any prompt ends it.
    jail_stop() {
        echo "jail: this shell couldn't move into a jail, so it ends; plain sh has no jail" >&2
        exit 125
    }
    jail_prompt_command=${PROMPT_COMMAND-}
    PROMPT_COMMAND=jail_stop
    [ -z "${ZSH_VERSION-}" ] || eval 'precmd_functions+=(jail_stop)'
    if ! /usr/local/bin/jail verify 2>/dev/null; then
        SHELL=$(readlink "/proc/$$/exe") exec /usr/local/bin/jail-shell
        jail_stop
    fi
    PROMPT_COMMAND=$jail_prompt_command
    [ -n "$PROMPT_COMMAND" ] || unset PROMPT_COMMAND
    [ -z "${ZSH_VERSION-}" ] || eval 'precmd_functions=(${precmd_functions:#jail_stop})'
    unset jail_prompt_command
    unset -f jail_stop
fi
