#!/bin/sh
# Stands in for the commands with which a package starts a service, or adds its init script.
