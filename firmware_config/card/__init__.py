"""Writing a Pi's card or a Jetson's stick from a kit, on the laptop and without the network."""
