"""What any command needs of the machine: folders, locks, memory, child processes, kernels."""
