# Runs agents through Foveal, in fish. FOVEAL_OFF=1 goes around it.

function foveal_run
    if not contains -- "$FOVEAL_OFF" '' 0
        command $argv
    else if test -x @PYTHON@; and test -f @MAIN@
        @PYTHON@ -P -m foveal run $argv
    else
        echo "foveal: Starting $argv[1] directly: Foveal is no longer where it was installed." >&2
        command $argv
    end
end

# An alias or function of the agent's name stays, with Foveal put where it starts the program.
function foveal_wrap -a name
    if not functions -q $name
        echo "function $name; foveal_run $name \$argv; end" | source
        return
    end
    set -l own (functions --no-details $name | string collect)
    if string match -qr 'foveal(_run| run | serve )' -- $own
        return
    else if set -l ours (string replace -ar "(?m)(^\s*|; )(command |(?=\S*/))(\S*/)?$name(?= )" "\$1foveal_run \${3:+\$3}$name" -- $own)
        printf '%s\n' $ours | source
    else
        echo "foveal: Your function $name goes around Foveal. Have it call `foveal run $name`." >&2
    end
end

for foveal_agent in @AGENTS@
    foveal_wrap $foveal_agent
end
set -e foveal_agent
functions -e foveal_wrap
