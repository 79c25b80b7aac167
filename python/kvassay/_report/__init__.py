"""Writes the short bug report that `kvassay reproducer` prints.

| Module | Its step |
|---|---|
| `patterns` | Offers variants of the case whose long tensors follow a formula. |
| `draft` | Takes the failing call and its right results from the worker. |
| `recorder` | Makes the call again, and records what the plug-in passes to the project. |
| `locating` | Finds the wrong elements among that call's tensors. |
| `script` | Writes that recording as a script. |
| `trial` | Runs the script, and accepts it only if it fails for the finding's reason. |
| `text` | Writes the report round it. |
"""


class NoReport(Exception):
    """Its text goes on from "There is no short report, as"."""
