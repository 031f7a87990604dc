"""What people read: callbacks of the training loop, tables and plots."""
