"""Arming, gathering failures and holding ignored records to their limit."""
