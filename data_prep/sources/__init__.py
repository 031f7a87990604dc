"""Find, download and unpack raw files, and notice when they change."""
