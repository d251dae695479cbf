# Written by `jail enforce`. Keeps the agents' shims first on PATH, whatever is added later.
function jail_shims_first --on-variable PATH
    test "$PATH[1]" = SHIM_FOLDER; or set PATH SHIM_FOLDER (string match --invert -- SHIM_FOLDER $PATH)
end
jail_shims_first
