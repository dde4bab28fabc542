"""Trains a DSpark drafter for a model: `python -m isotile.train_drafter MODEL`.

Importing this package does not import torch. Its modules may change between versions; the command
and the checkpoint format are what stays.
"""
