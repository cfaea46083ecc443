"""The kernel's side: a run's outputs, the kernel's idling, and interrupts."""
