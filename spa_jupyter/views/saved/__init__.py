"""The view as JSON of a bounded size, which a notebook, a file or a page keeps."""
