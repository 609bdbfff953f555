"""Converts what releases 1 to 3 stored, so that all other code sees only the current formats.

There are two modules, because the record of an agent is made from its checkpoint's header:
`headers` is imported by the code that makes records, and `manifests` imports that code. Networks
that were trained on observation layout 1 need torch, so `networks/layout_1.py` handles those.
"""
