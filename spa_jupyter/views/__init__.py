"""Model data as a widget, static HTML or terminal text, each drawn from the view in `content/`."""
