"""Packages for Task 1a of the DCASE 2020 challenge."""
