# The spec edits this file.
