"""Traces records through a pipeline by running parts of it again. Nothing is captured beforehand.

A pipeline is a graph of `Node`s, and a trace is a `Selection` of one node's records. Each node
turns a selection of its own into one of a parent's, and the reverse.
"""
