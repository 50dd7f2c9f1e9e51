"""Where `wrap` enters each SDK.

Both seams lie inside the SDK's retry loop and outside its signing: one attempt comes in, and an HTTP response goes
back. Every method, helper, type and error above that is the SDK's own.
"""
