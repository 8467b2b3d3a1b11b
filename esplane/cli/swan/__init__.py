"""Tunnels from the files of strongSwan and libreswan."""
