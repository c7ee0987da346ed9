"""Runs one piece of code after another in `__main__`, as a notebook does. Its other half is ../kernel.go.

It runs in any image's Python, so it keeps to the syntax of 3.8. It imports little at its start, because each import
delays a session's first run.
"""
