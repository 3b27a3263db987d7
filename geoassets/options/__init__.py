"""The options of a plan and of a recommendation, declared once for the Python, command-line and HTTP interfaces.

To add an option, add a field to a class in `plan.py` or `recommendation.py`. Every command imports this package, so it
imports no third-party library.
"""
