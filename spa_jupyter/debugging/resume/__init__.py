"""Fixes, the finished work that can be kept, and the resume itself."""
