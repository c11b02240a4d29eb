# Swaps the five default baselines for those that the task's file names, if it names any.
_of_task_: true
