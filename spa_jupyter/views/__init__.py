"""Model data as a widget, static HTML or terminal text."""
