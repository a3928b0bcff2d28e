"""Records the documents, cells and files of desktop steps, and reads them again for a replay."""
