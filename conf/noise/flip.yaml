_target_: icl_noise.data.Flip
to: any  # or next: always the following class, in sorted order
