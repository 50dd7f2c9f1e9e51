"""A record of each call: what was in view, what was cut and why, and what it cost.

`tracer.Tracer` takes the reports, `records` defines what is stored, and a `tracer.Sink` keeps it.
"""
