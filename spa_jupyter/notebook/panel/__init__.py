"""Answers the commands of a live panel."""
