"""The sections of the handover, which stands in for the messages that a cut removes.

It holds what binds the agent, and then the model's summary with an index, or a timeline where there is no summary.
All but the summary is quoted afresh from the full history, so nothing fades with repeated cuts.
"""
