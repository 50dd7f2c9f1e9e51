"""What filled an agent's window, what it cost and what to change. `build.build_report` joins the parts."""
