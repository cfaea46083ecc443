"""The typed view: what is said of a run, worded once for the widget, HTML and text."""
