_target_: sparse_task.Sparse
dim: 5
share: 0.3
