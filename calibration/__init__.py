"""Refit the constants to a folder of measurements: `python -m calibration FOLDER`."""
