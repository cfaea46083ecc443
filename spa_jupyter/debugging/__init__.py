"""A run and its actions. Imports point down this list.

open_run     opens and closes a run, and times a named one
resume/      fixes, and finishing a failed action with them
debugger     which runs are open on which threads
attempts     arms one action and runs it
replays      prepares a checkpoint for the stepper
scans/       Spa's own jobs: Find all, Fetch and Locate
session      one run, made of the parts below
actions/     `lifecycle` has an action's states
ignoring/    `limits` is where a limit is checked
failures/    `capturing` is where a failure is captured
"""
