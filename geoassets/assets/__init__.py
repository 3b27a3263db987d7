"""The data flow: one module per asset group, and one short function per step.

Heavy imports are inside the functions, so that staleness checks stay fast.
"""
