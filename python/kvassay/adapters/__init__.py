"""Other projects' kernels as plug-ins. Only their names after `--plugin` are stable."""
