"""This plugin is a library for targets, and adds no names of its own."""
