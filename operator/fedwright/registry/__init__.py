"""Every version of a retrained model, and the pointer to the current one."""
