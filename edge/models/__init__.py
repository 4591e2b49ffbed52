"""From a bundle to a proven, running model, and the models that a box has installed."""
