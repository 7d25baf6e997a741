"""Work that is stored in the workspace, and the queues that wake its workers."""
