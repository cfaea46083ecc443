"""What users hold: runs, checkpoints and steppers."""
