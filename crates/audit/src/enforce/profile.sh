# Written by `jail enforce`. Makes each agent's name mean its shim.

jail_shims_first() {
    case $PATH in SHIM_FOLDER:*) return ;; esac
    PATH=:$PATH:
    case $PATH in *:SHIM_FOLDER:*) PATH=${PATH%%:SHIM_FOLDER:*}:${PATH#*:SHIM_FOLDER:} ;; esac
    export PATH="SHIM_FOLDER${PATH%:}"
}
jail_shims_first

# The user's own files are read after this one, and often put ~/.local/bin or nvm first. So the shims
# go first again before each prompt, and whenever an agent is named. Plain sh can't parse what is quoted.
if [ -n "${ZSH_VERSION-}" ] || { [ -n "${BASH_VERSION-}" ] && ! shopt -oq posix; }; then
    for jail_agent in AGENT_NAMES; do
        eval "function $jail_agent { jail_shims_first; command $jail_agent \"\$@\"; }"
    done
    if [ -n "${ZSH_VERSION-}" ]; then
        eval 'typeset -ga precmd_functions; precmd_functions+=(jail_shims_first)'
    else
        # A plain assignment to PROMPT_COMMAND replaces only its first element.
        case $- in *i*) eval 'PROMPT_COMMAND[99]=jail_shims_first' ;; esac
    fi
else
    for jail_agent in AGENT_NAMES; do
        alias "$jail_agent=SHIM_FOLDER/$jail_agent"
    done
fi
unset jail_agent
