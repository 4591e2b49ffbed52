"""The workstation side: data sets, networks, training and evaluation."""
