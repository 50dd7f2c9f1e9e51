# Runs agents through Foveal, in PowerShell. FOVEAL_OFF=1 goes around it.

function global:foveal_run {
    $program, $words = $args[0], @($args[1] | ForEach-Object { $_ -join ',' })  # A program would get a,b as one word.
    $isOff = $env:FOVEAL_OFF -and $env:FOVEAL_OFF -ne '0'
    if (-not $isOff -and (Test-Path -LiteralPath @PYTHON@) -and (Test-Path -LiteralPath @MAIN@)) {
        $program, $words = @PYTHON@, (@('-P', '-m', 'foveal', 'run', $program) + $words)
    } else {
        if (-not $isOff) { [Console]::Error.WriteLine("foveal: Starting $program directly: Foveal is no longer where it was installed.") }
        $program = @(Get-Command $program -CommandType Application, ExternalScript -ErrorAction Stop)[0]
    }
    if ($args[2]) { $input | & $program @words } else { & $program @words }
}

-split '@AGENTS@' | ForEach-Object {
    $own = @(Get-Item "alias:$_", "function:$_" -ErrorAction Ignore)
    if (-not $own) {
        Set-Item "function:global:$_" "`$input | foveal_run $_ `$args `$MyInvocation.ExpectingInput"
    } elseif ($own[0].Definition -notmatch 'foveal(_run| run | serve )') {
        [Console]::Error.WriteLine("foveal: Your $($own[0].CommandType.ToString().ToLower()) $_ goes around Foveal. Have it call ``foveal run $_``.")
    }
}
