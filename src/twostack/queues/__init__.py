"""First-in, first-out queues that know the aggregate of what they hold. Start with `two_stacks`."""
