# Whatever task is, options included.
_same_as_task_: true
