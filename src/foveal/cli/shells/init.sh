# Runs agents through Foveal, in bash and zsh. FOVEAL_OFF=1 goes around it.

function foveal_run {
    if [[ ${FOVEAL_OFF:-0} != 0 ]]; then
        command "$@"
    elif [[ -x @PYTHON@ && -f @MAIN@ ]]; then
        @PYTHON@ -P -m foveal run "$@"
    else
        echo "foveal: Starting $1 directly: Foveal is no longer where it was installed." >&2
        command "$@"
    fi
}

# An alias or function of the agent's name stays, with Foveal put where it starts the program.
function foveal_wrap {
    local name=$1 own='' around=''
    if typeset -f "$name" >/dev/null; then
        own=$(typeset -f "$name")
        case $own in
            *foveal_run* | *"foveal run "* | *"foveal serve "*) ;;
            *"command $name "*) eval "function ${own//command $name /foveal_run $name }" ;;
            *) around=function ;;
        esac
    else
        eval "function $name { foveal_run $name \"\$@\"; }"
    fi
    if alias "$name" >/dev/null 2>&1; then
        own=$(alias "$name")
        eval "own=${own#*=}"
        case "$own " in
            *foveal_run* | *"foveal run "* | *"foveal serve "* | "$name "*) ;;
            "command $name "*) alias "$name=foveal_run ${own#command }" ;;
            *"command $name "* | *"env "*) around=alias ;;
            *[\;\&\|]" $name "* | "noglob $name "*) ;;
            *) case ${own%% *} in
                *=*) [[ "$own " == *" $name "* ]] || around=alias ;;
                */"$name" | */"$name"[\"\']) alias "$name=foveal_run $own" ;;
                *) around=alias ;;
            esac ;;
        esac
    fi
    [[ -z $around ]] || echo "foveal: Your $around $name goes around Foveal. Have it call \`foveal run $name\`." >&2
}

for foveal_agent in @AGENTS@; do foveal_wrap "$foveal_agent"; done
unset foveal_agent
unset -f foveal_wrap
