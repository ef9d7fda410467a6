"""What can be done with a model: train, extend, distil, calibrate and review."""
