"""The ledger: what stands in for the messages that a cut removes.

It is built by extraction, with no model, and always from the full history, so nothing fades with repeated cuts.
`said` keeps the user's words, `story` what happened around them, and `evidence` what is likeliest to be needed again.
"""
