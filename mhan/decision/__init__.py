"""From the scorers' signals to probabilities and labels."""
